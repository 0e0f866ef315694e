#include "common/rpc/grpc_status.h"

#include "common/proto/convert.h"

namespace croupier {
namespace {

// A status travels in headers, of which gRPC accepts 8 KiB. The message is there twice, and escaping may swell each.
constexpr std::size_t kMaxMessageSize = 1000;

grpc::StatusCode GrpcCode(Code code) {
  switch (code) {
    case Code::kOk:
      return grpc::OK;
    case Code::kInvalid:
      return grpc::INVALID_ARGUMENT;
    case Code::kNotFound:
      return grpc::NOT_FOUND;
    case Code::kConflict:
      return grpc::FAILED_PRECONDITION;
    case Code::kUnavailable:
      return grpc::UNAVAILABLE;
    case Code::kTimeout:
      return grpc::DEADLINE_EXCEEDED;
    case Code::kCancelled:
      return grpc::CANCELLED;
    case Code::kLost:
    case Code::kCorrupt:
      return grpc::DATA_LOSS;
    case Code::kDenied:
      return grpc::PERMISSION_DENIED;
    case Code::kOverQuota:
    case Code::kNoSpace:
      return grpc::RESOURCE_EXHAUSTED;
    case Code::kIo:
    case Code::kInternal:
      break;
  }
  return grpc::INTERNAL;
}

Code TransportCode(grpc::StatusCode code) {
  switch (code) {
    case grpc::DEADLINE_EXCEEDED:
      return Code::kTimeout;
    case grpc::CANCELLED:
      return Code::kCancelled;
    case grpc::UNIMPLEMENTED:
      return Code::kInvalid;
    default:
      return Code::kUnavailable;
  }
}

std::optional<v1::Error> Details(const grpc::Status& status) {
  v1::Error error;
  if (!error.ParseFromString(status.error_details()) || error.code() == 0) return std::nullopt;
  return error;
}

}  // namespace

grpc::Status ToGrpc(const Status& status) {
  if (status.ok()) return grpc::Status::OK;
  std::string message = Escaped(status.message());
  if (message.size() > kMaxMessageSize) message = message.substr(0, kMaxMessageSize) + "...";
  v1::Error error;
  ToProto(Status(status.code(), std::move(message)), &error);
  return {GrpcCode(status.code()), error.message(), error.SerializeAsString()};
}

Status FromGrpc(const grpc::Status& status) {
  if (status.ok()) return {};
  if (const auto error = Details(status)) return FromProto(*error);
  return {TransportCode(status.error_code()), Escaped(status.error_message())};
}

bool IsAnswer(const grpc::Status& status) { return status.ok() || Details(status).has_value(); }

}  // namespace croupier

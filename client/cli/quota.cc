// croupier quota

#include "client/cli/connection.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "common/base/text.h"
#include "common/config/units.h"
#include "common/rpc/master_client.h"
#include "common/status/json.h"

namespace croupier::cli {
namespace {

constexpr std::uint64_t kNone = UINT64_MAX;

class QuotaCommand final : public Command {
 public:
  Usage Describe() override {
    const auto set_user = [this](std::string_view name) {
      return CheckName("user name", *request_.mutable_user() = name);
    };
    const auto set_bytes = [this](std::string_view text) -> Status {
      ASSIGN_OR_RETURN(const Bytes size, text == "none" ? Bytes{kNone} : ParseBytes(text));
      request_.mutable_change()->set_stored_bytes(size.count);
      return {};
    };
    const auto set_applications = [this](std::string_view text) -> Status {
      ASSIGN_OR_RETURN(const std::uint64_t count, text == "none" ? kNone : ParseNumber(text, 0, UINT32_MAX));
      request_.mutable_change()->set_applications(count);
      return {};
    };
    return {"quota", "Show what users hold, or change a user's quota",
            connection_.After(
                {{"USER", "", "Only this user", set_user},
                 {"--bytes", "SIZE|none", "Limit what workers store for the user, replicas included", set_bytes},
                 {"--applications", "N|none", "Limit the user's live applications", set_applications},
                 JsonOption(json_)}),
            "A change needs an admin's token.\nExample: croupier quota etl --bytes 2TiB --applications 20"};
  }

  Status Run() override {
    if (request_.has_change() && request_.user().empty()) return {Code::kInvalid, "name the USER whose quota changes"};
    ASSIGN_OR_RETURN(const auto master, connection_.OpenMaster());
    const CallOptions options{.timeout = connection_.timeout, .retry_unavailable = true};
    if (request_.has_change()) RETURN_IF_ERROR(master->SetQuota(request_, options).status());
    v1::GetStatusRequest whose;
    whose.set_user(request_.user());
    ASSIGN_OR_RETURN(const v1::ClusterStatus cluster, master->GetStatus(whose, options));
    if (json_) return Print(Dump({{"users", ToJson(cluster)["users"]}}));

    Table rows = {{"USER", "STORED", "OF", "APPLICATIONS", "OF"}};
    for (const v1::UserStatus& user : cluster.users()) {
      const v1::Quota& quota = user.quota();
      rows.push_back({Escaped(user.name()), DescribeBytes({user.stored_bytes()}),
                      quota.has_stored_bytes() ? DescribeBytes({quota.stored_bytes()}) : "-",
                      std::to_string(user.applications()),
                      quota.has_applications() ? std::to_string(quota.applications()) : "-"});
    }
    return Print(cluster.users().empty() ? "No quotas, and no applications of users.\n" : FormatTable(rows));
  }

 private:
  Connection connection_;
  v1::SetQuotaRequest request_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> NewQuotaCommand() { return std::make_unique<QuotaCommand>(); }

}  // namespace croupier::cli

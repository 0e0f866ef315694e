// Between Croupier's own types and their messages.
#pragma once

#include "common/base/ids.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/proto/types.pb.h"

namespace croupier {

inline ShuffleKey FromProto(const v1::ShuffleKey& key) { return {key.era(), key.serial()}; }
inline Range FromProto(const v1::Range& range) { return {range.begin(), range.end()}; }
inline Status FromProto(const v1::Error& error) { return Status::FromWire(error.code(), Escaped(error.message())); }

inline void ToProto(ShuffleKey key, v1::ShuffleKey* to) {
  to->set_era(key.era);
  to->set_serial(key.serial);
}

inline void ToProto(Range range, v1::Range* to) {
  to->set_begin(range.begin);
  to->set_end(range.end);
}

inline void ToProto(const Status& status, v1::Error* to) {
  to->set_code(static_cast<std::uint32_t>(status.code()));
  to->set_message(Escaped(status.message()));
}

}  // namespace croupier

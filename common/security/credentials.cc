#include "common/security/credentials.h"

#include "common/base/text.h"
#include "common/config/text_file.h"

namespace croupier {

Result<Credentials> Credentials::FromFiles(const std::filesystem::path& token_file,
                                           const std::filesystem::path& ca_file) {
  Credentials credentials;
  ASSIGN_OR_RETURN(credentials.tls, Tls::Watch({.ca = ca_file}));
  if (token_file.empty()) return credentials;

  // The check also keeps a secret that was named by mistake from being sent.
  const auto parse = [token_file](const std::vector<std::string>& files) -> Result<std::string> {
    const Result<std::string> text = DecodeText(files.front());
    const std::vector<std::string> lines = text.ok() ? Split(*text, '\n') : std::vector<std::string>();
    if (lines.size() == 1 && lines[0].starts_with("croupier") && lines[0].size() <= 1000 &&
        lines[0].find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789.") == std::string::npos) {
      return lines[0];
    }
    return Status(Code::kInvalid,
                  Quoted(token_file.native()) + " has no token; it must hold what `croupier token` prints");
  };
  ASSIGN_OR_RETURN(auto token, Watched<std::string>::Open({token_file}, parse));
  credentials.token = [token] { return *token->Get(); };
  return credentials;
}

}  // namespace croupier

// croupier token

#include "client/cli/connection.h"
#include "client/cli/options.h"
#include "client/cli/output.h"
#include "common/security/keyring.h"

namespace croupier::cli {
namespace {

class TokenCommand final : public Command {
 public:
  Usage Describe() override {
    const auto set_admin = [this](std::string_view) {
      admin_ = true;
      return Status();
    };
    const auto set_user = [this](std::string_view name) { return CheckName("user name", user_ = name); };
    return {"token", "Print a token for a user or an admin",
            unused_.IgnoredAfter(
                {{"--secret-file", "FILE", "The cluster's security.secret_file", TextSetter(secret_file_), true},
                 {"--user", "NAME", "It opens this user's applications", set_user},
                 {"--admin", "", "It opens everything", set_admin},
                 {"--expires", "DURATION", "How long it lasts (default: 30d)", DurationSetter(life_)}}),
            "Example: (umask 077; croupier token --secret-file /etc/croupier/secret --user etl >etl.token)"};
  }

  Status Run() override {
    if (admin_ != user_.empty()) return {Code::kInvalid, "give either --admin or --user NAME"};
    ASSIGN_OR_RETURN(const auto keyring, Keyring::Watch(secret_file_));
    const Caller caller{admin_ ? Caller::Kind::kAdmin : Caller::Kind::kUser, user_};
    return Print(keyring->Get()->Issue(caller, Keyring::Now() + std::chrono::ceil<std::chrono::seconds>(life_)) + "\n");
  }

 private:
  Connection unused_;
  std::string secret_file_;
  std::string user_;
  bool admin_ = false;
  std::chrono::milliseconds life_ = std::chrono::days(30);
};

}  // namespace

std::unique_ptr<Command> NewTokenCommand() { return std::make_unique<TokenCommand>(); }

}  // namespace croupier::cli

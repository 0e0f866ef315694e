// croupier delete

#include "client/cli/connection.h"
#include "client/cli/options.h"

namespace croupier::cli {
namespace {

class DeleteCommand final : public Command {
 public:
  Usage Describe() override {
    return {"delete", "Delete a shuffle, or an application with all its shuffles",
            connection_.After({{.name = "APP[/SHUFFLE]",
                                .help = "What to delete, such as etl/0 or etl",
                                .set = TargetSetter(target_),
                                .required = true}}),
            "Workers free the space within a few seconds."};
  }

  Status Run() override {
    const Client client = connection_.Open(target_.application);
    if (target_.whole_application) {
      client.DeleteApplication();
    } else {
      client.OpenShuffle(target_.shuffle).Delete();
    }
    return {};
  }

 private:
  Connection connection_;
  Target target_;
};

}  // namespace

std::unique_ptr<Command> NewDeleteCommand() { return std::make_unique<DeleteCommand>(); }

}  // namespace croupier::cli

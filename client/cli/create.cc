// croupier create

#include "client/cli/connection.h"
#include "client/cli/options.h"

namespace croupier::cli {
namespace {

class CreateCommand final : public Command {
 public:
  Usage Describe() override {
    return {"create", "Create a shuffle, and its application if need be",
            connection_.After({
                ShuffleArgument(target_),
                MapsOption(shape_.maps, 0),
                PartitionsOption(shape_.partitions),
                ReplicasOption(shape_.replicas),
                connection_.TagsOption(),
                {"--keep", "DURATION", "How long the application outlives its last use (default: 1h)",
                 DurationSetter(shape_.keep)},
            }),
            "Creating a shuffle again with the same numbers changes nothing.\n"
            "Example: croupier create etl/0 --maps 8 --partitions 64"};
  }

  Status Run() override {
    connection_.Open(target_.application).CreateShuffle(target_.shuffle, shape_);
    return {};
  }

 private:
  Connection connection_;
  Target target_;
  ShuffleOptions shape_;
};

}  // namespace

std::unique_ptr<Command> NewCreateCommand() { return std::make_unique<CreateCommand>(); }

}  // namespace croupier::cli

#include "plugins/runtime/tensorboard/event_file.h"

namespace trainer::tensorboard {
namespace {

class TensorBoardPlugin : public host::SinkPlugin {
 public:
  std::unique_ptr<host::MetricsSink> open(const host::SinkOptions& options) const override {
    return std::make_unique<EventFile>(options);
  }
};

}  // namespace
}  // namespace trainer::tensorboard

TRAINER_RUNTIME_PLUGIN(sinks, trainer::tensorboard::TensorBoardPlugin)

#include "core/log/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>

namespace trainer::core {

Log::Log(const fs::path& file, Listener listener)
    : file_(std::make_shared<spdlog::logger>("rank")), listener_(std::move(listener)) {
  if (!file.empty()) {
    file_->sinks().push_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(file.string()));
  }
  file_->set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
  file_->set_level(spdlog::level::debug);
  // The last lines before a crash are the ones that are wanted.
  file_->flush_on(spdlog::level::debug);
}

void Log::write(Level level, std::string_view message) {
  namespace levels = spdlog::level;
  constexpr std::array kLevels = {levels::debug, levels::info, levels::warn, levels::warn,
                                  levels::err};
  file_->log(kLevels.at(static_cast<std::size_t>(level)), message);
  if (listener_) {
    listener_(level, message);
  }
}

}  // namespace trainer::core

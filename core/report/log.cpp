#include "core/report/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/basic_file_sink.h>

namespace trainer::core {

Log::Log(int rank, const fs::path& file, bool verbose)
    : rank_(rank), verbose_(verbose), file_(std::make_shared<spdlog::logger>("rank")) {
  if (!file.empty()) {
    file_->sinks().push_back(std::make_shared<spdlog::sinks::basic_file_sink_mt>(file.string()));
  }
  file_->set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
  file_->set_level(spdlog::level::debug);
  // The last lines before a crash are the ones that are wanted.
  file_->flush_on(spdlog::level::debug);
}

void Log::debug(std::string_view message) {
  file_->debug(message);
  if (verbose_) {
    console_.print(fmt::format("rank {}: {}", rank_, message));
  }
}

void Log::info(std::string_view message) {
  file_->info(message);
  if (rank_ == 0) {
    console_.print(message);
  }
}

void Log::warn(std::string_view message) {
  file_->warn(message);
  console_.print_warning(rank_ == 0 ? fmt::format("warning: {}", message)
                                    : fmt::format("warning: rank {}: {}", rank_, message));
}

void Log::warn_once(std::string_view message) {
  if (rank_ == 0) {
    warn(message);
  } else {
    file_->warn(message);
  }
}

void Log::error(std::string_view message) { file_->error(message); }

}  // namespace trainer::core

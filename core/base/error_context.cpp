#include "core/base/error_context.h"

#include <c10/util/Exception.h>
#include <trainer/component.h>

#include <exception>

#include "core/base/error.h"

namespace trainer::core {

std::string current_error_text() {
  try {
    throw;
  } catch (const std::exception& error) {
    // Torch errors that were rewrapped as other exceptions carry the backtrace in their text too.
    const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
    const std::string text =
        torch_error == nullptr ? error.what() : torch_error->what_without_backtrace();
    return text.substr(0, text.find("\nException raised from "));
  } catch (const std::string& text) {
    return text;
  } catch (const char* text) {
    return text;
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

std::string current_backtrace() {
  try {
    throw;
  } catch (const c10::Error& error) {
    return error.backtrace() ? error.backtrace()->get() : "";
  } catch (const std::nested_exception& outer) {
    try {
      outer.rethrow_nested();
    } catch (...) {
      return current_backtrace();
    }
  } catch (...) {
    return "";
  }
}

void rethrow_from(const Label& label) {
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (const SetupError& error) {
    throw ConfigMistake(fmt::format("{}: {}", label.text, error.what()));
  } catch (...) {
    const std::string text = fmt::format("{}: {}", label.text, current_error_text());
    label.monitor->report_exception(text);
    std::throw_with_nested(Error(text));
  }
}

}  // namespace trainer::core

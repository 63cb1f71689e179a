// Libraries that are wrong in one way each, chosen by a definition.

#include <trainer/callback.h>
#include <trainer/detail/stamp.h>
#include <trainer/registry.h>

#include <csignal>
#include <cstdio>
#include <stdexcept>

#ifndef ODD_FACTS
#define ODD_FACTS ""
#endif

#ifndef ODD_NO_STAMP
// Of two lines with the same key, the later one counts.
TRAINER_DETAIL_STAMP("modules=odd\nversion=1.0\n" TRAINER_DETAIL_BUILD_FACTS ODD_FACTS);
#endif

namespace {

struct Nothing {
  static void describe(trainer::Args<Nothing>& /*args*/) {}
};

struct Options {
  Nothing table;
  static void describe([[maybe_unused]] trainer::Args<Options>& args) {
#ifdef ODD_SECTION
    args.section("trainer.train", &Options::table, "The core's.");
#endif
  }
};

class Idle : public trainer::Callback {
 public:
  explicit Idle(const Options& /*options*/) {}
  void subscribe(trainer::Events& /*events*/) override {}
};

__attribute__((constructor)) void announce() {
  static_cast<void>(std::fputs("the odd library's code ran\n", stderr));
#ifdef ODD_CRASHES
  static_cast<void>(std::raise(SIGSEGV));
#endif
#ifdef ODD_REPLACED
  static_cast<void>(std::rename("next", "odd/odd.so"));
#endif
}

}  // namespace

TRAINER_API void function_that_nobody_defines();

#ifdef ODD_EXPORTS
TRAINER_API int stray_function() { return 0; }
#endif

extern "C" TRAINER_API void trainer_register_plugin(trainer::Registry& registry) {
  registry.add<Idle, Options>("Idle", "Does nothing.");
#ifdef ODD_TWO_MODULES
  registry.add<Idle, Options>("even.Idle", "Does nothing either.");
#endif
#ifdef ODD_THROWS
  throw std::runtime_error("no licence server");
#endif
#ifdef ODD_UNDEFINED
  function_that_nobody_defines();
#endif
}

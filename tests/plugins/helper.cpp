// A plugin's own dependency, and with HELPER_IS_DEEP the library that this one depends on in turn.

#include <trainer/version.h>

// NOLINTBEGIN(misc-use-internal-linkage): other libraries call them
TRAINER_API int deep_number();

#ifdef HELPER_IS_DEEP
int deep_number() { return 40; }
#else
TRAINER_API int helper_number() { return deep_number() + 2; }
#endif
// NOLINTEND(misc-use-internal-linkage)

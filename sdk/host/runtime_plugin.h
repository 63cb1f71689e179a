#pragma once

// A runtime plugin is a library that the core loads by itself, and that no config names. It
// implements one of the interfaces in backend.h, device.h, fine_tuning.h, hub.h, kernels.h,
// metrics_sink.h and weights_format.h, and lies in that interface's folder under lib/trainer. It is
// built and shipped with the core, so unlike the public SDK, these interfaces may change in any
// release.

/// Exports the one object of a runtime plugin: `TRAINER_RUNTIME_PLUGIN(sinks, MySinkPlugin)`.
/// `folder` is the interface's `kFolder`.
#define TRAINER_RUNTIME_PLUGIN(folder, Class)                                          \
  extern "C" __attribute__((visibility("default"))) void* trainer_runtime_##folder() { \
    static_assert(Class::kFolder == #folder);                                          \
    static auto* const plugin = new (Class);                                           \
    return static_cast<Class::Interface*>(plugin);                                     \
  }

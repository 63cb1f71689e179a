#pragma once

// A GPU simulated over host memory, as LibTorch's PrivateUse1 device. It computes with the CPU's
// kernels, and refuses or records what would fail or stall on a real GPU:
// - An operator that mixes devices throws, and reading device memory from the host crashes.
// - A copy to the host that does not block delivers its values only once the host has waited.
// - Each wait, and each copy to the host, is a line of simulated-<GPU>.log in the working folder.
// - An index that is out of range breaks the device, as a device-side assert does.
// SIMULATED_GPUS gives the number of GPUs, and SIMULATED_MS the time that each event takes.

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>
#include <string>

#include "plugins/runtime/cuda/step_graph.h"

namespace trainer::simulated {

constexpr c10::DeviceType kType = c10::DeviceType::PrivateUse1;

// runtime.cpp: what CUDA's runtime library would do.
void register_runtime();
c10::Device current_device();
at::Generator& generator();
void log(const std::string& line);
/// The host waits until the device is idle.
void wait_for_device(const std::string& reason);
/// Runs `deliver` when the host next waits for work that was queued by now.
void when_waited_for(std::function<void()> deliver);
[[noreturn]] void fail_assertion();

// memory.cpp
c10::Allocator& allocator();
bool is_simulated(const at::Tensor& tensor);
/// A CPU tensor with the same memory.
at::Tensor on_host(const at::Tensor& tensor);
/// The reverse, for a kernel's result.
at::Tensor on_device(const at::Tensor& tensor);
/// Gives `tensor` the shape and memory of its host form, which a kernel may have resized.
void follow(const at::Tensor& tensor, const at::Tensor& host);

// graph.cpp
std::unique_ptr<cuda::Graph> make_graph();
bool is_capturing();
/// Runs an operator on host tensors, and adds it to the graph that is being captured, if one is.
void launch(const c10::OperatorHandle& op, torch::jit::Stack& stack);

// operators.cpp and stand_ins.cpp
void register_operators();
void register_stand_ins();

/// Replaces each defined tensor of `value`, also in lists.
void change_tensors(c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& change);

}  // namespace trainer::simulated

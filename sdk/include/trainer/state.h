#pragma once

#include <trainer/batch.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace trainer {

namespace detail {
struct StateData;
}

/// What one component keeps in a checkpoint. Reading a name that is absent throws.
class TRAINER_API State {
 public:
  explicit State(detail::StateData& data) : data_(&data) {}

  /// The host copies the tensor before training goes on.
  void set_tensor(const std::string& name, const at::Tensor& value);
  void set_integer(const std::string& name, std::int64_t value);
  void set_real(const std::string& name, double value);

  bool contains(const std::string& name) const;
  /// On the CPU, and the caller's to keep.
  at::Tensor tensor(const std::string& name) const;
  std::int64_t integer(const std::string& name) const;
  double real(const std::string& name) const;

 private:
  detail::StateData* data_;
};

/// Opt-in for any component that remembers something between steps. Each rank gets its own state
/// back; at another world size, every rank gets that of rank 0.
class TRAINER_API Stateful {
 public:
  virtual ~Stateful();
  virtual void save_state(State& state) const = 0;
  virtual void load_state(const State& state) = 0;
};

}  // namespace trainer

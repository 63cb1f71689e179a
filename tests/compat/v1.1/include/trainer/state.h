#pragma once

#include <trainer/batch.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace trainer {

namespace detail {
struct StateData;
}

/// What one component keeps in a checkpoint. Reading a name that is absent throws.
class TRAINER_API State {
 public:
  explicit State(detail::StateData& data) : data_(&data) {}

  /// The host copies the tensor before training goes on.
  void set_tensor(std::string_view name, const at::Tensor& value);
  void set_integer(std::string_view name, std::int64_t value);
  void set_real(std::string_view name, double value);
  /// Any bytes, such as a generator or a container that the component has written out.
  void set_text(std::string_view name, std::string_view value);

  /// In alphabetical order.
  std::vector<std::string> names() const;
  bool contains(std::string_view name) const;
  /// On the CPU, and the caller's to keep.
  at::Tensor tensor(std::string_view name) const;
  std::int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  std::string text(std::string_view name) const;

 private:
  detail::StateData* data_;
};

/// Opt-in for any component that remembers something between steps. Each rank gets its own state
/// back; at another world size, every rank gets that of rank 0. Only -R loads it: what -P and
/// --predict need belongs in a model's buffers, but see PredictsWithState.
class TRAINER_API Stateful {
 public:
  virtual ~Stateful();
  virtual void save_state(State& state) const = 0;
  virtual void load_state(const State& state) = 0;
};

/// Opt-in for a Stateful model whose outputs depend on its state. When a checkpoint's weights are
/// scored, exported or used to predict, the model gets rank 0's state from it too. That may have
/// been saved by another kind of model.
class TRAINER_API PredictsWithState {
 public:
  virtual ~PredictsWithState();
};

/// Opt-in for a Stateful that puts other weights into the model for each validation, such as their
/// average, and saves them under the model's own names. -P and --export then take those from the
/// best checkpoint, since they earned its score.
class TRAINER_API SwapsWeights {
 public:
  virtual ~SwapsWeights();
  virtual bool swaps_weights() const = 0;
};

}  // namespace trainer

#include "tools/trainer/export/model.h"

#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include "core/base/error_context.h"
#include "core/base/install.h"
#include "core/base/text.h"
#include "core/config/expand_path.h"
#include "tools/trainer/export/folder.h"
#include "tools/trainer/export/trace.h"
#include "tools/trainer/export/weights.h"
#include "tools/trainer/scripts.h"

namespace trainer::cli {
namespace {

/// Relative to the largest output, or to 1 if that is smaller.
constexpr double kTolerance = 1e-4;

/// A batch that no trace has seen, with the model's own results.
struct Check {
  Sizes sizes;
  std::vector<c10::IValue> inputs = {};
  std::vector<c10::IValue> outputs = {};
};

NamedModel& choose_model(Components& components, const std::string& name) {
  std::vector<std::string> names;
  for (NamedModel& model : components.models.all()) {
    if (model.name() == name || (name.empty() && components.models.all().size() == 1)) {
      return model;
    }
    names.push_back(model.name());
  }
  fail("{}; choose one with --model: {}",
       name.empty() ? "the run has several models" : "the run has no model " + name,
       fmt::join(names, ", "));
}

bool takes(NamedModel& model, const Batch& batch) {
  try {
    model.forward(batch);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Python's exporters take the first check as their example.
std::vector<Check> make_checks(NamedModel& model, const Examples& examples,
                               const TracedModel& traced) {
  std::vector<Check> checks = {{.sizes = examples.sizes()}, {.sizes = examples.sizes()}};
  for (std::size_t index = 1; index < examples.sizes().size(); ++index) {
    checks[0].sizes[index] -= 2;
    checks[1].sizes[index] /= 2;
  }
  checks[0].sizes.front() = 7;
  checks[1].sizes.front() = 1;
  // The file will also get longer inputs than the data has, if the model takes them.
  for (const std::int64_t factor : {2, 4}) {
    Sizes longer = examples.sizes();
    std::ranges::for_each(longer, [&](std::int64_t& size) { size = (size * factor) + 1; });
    longer.front() = 1;
    // Four times as long in several dimensions could take too much memory.
    if (longer.size() > 1 && (factor == 2 || longer.size() == 2) &&
        takes(model, examples.preprocess(examples.make(longer, 0)))) {
      checks.push_back({.sizes = longer});
    }
  }
  for (std::int64_t first = 3; Check& check : checks) {
    // The model may write into its inputs.
    const Batch batch = examples.make(check.sizes, first);
    const Batch results = model.forward(examples.preprocess(examples.make(check.sizes, first)));
    for (const std::string& name : traced.inputs) {
      check.inputs.emplace_back(batch[name]);
    }
    for (const std::string& name : traced.outputs) {
      check.outputs.emplace_back(results[name].clone());
    }
    first += check.sizes.front();
  }
  return checks;
}

/// `results` is a tuple of what the written file has given.
void compare(const Check& check, const std::vector<std::string>& names,
             const c10::IValue& results) {
  for (std::size_t index = 0; index < names.size(); ++index) {
    const at::Tensor expected = check.outputs[index].toTensor();
    const at::Tensor got = results.toTupleRef().elements().at(index).toTensor();
    std::string problem;
    if (got.sizes() != expected.sizes()) {
      problem =
          fmt::format("has the shape {}, where the model's has {}", got.sizes(), expected.sizes());
    } else if (expected.numel() > 0) {
      const at::ScalarType wide = expected.is_complex() ? at::kComplexDouble : at::kDouble;
      const double scale =
          std::max(1.0, expected.to(wide).abs().nan_to_num(0, 0).max().item<double>());
      const double allowed =
          at::isIntegralType(expected.scalar_type(), /*includeBool=*/true) ? 0 : kTolerance * scale;
      if (!at::allclose(got.to(wide), expected.to(wide), 0, allowed, /*equal_nan=*/true)) {
        problem = fmt::format("differs from the model's by up to {:.3g}",
                              (got.to(wide) - expected.to(wide)).abs().max().item<double>());
      }
    }
    if (!problem.empty()) {
      fail(
          "for a batch of {}, the file's \"{}\" {}\nthe model may draw random numbers, read a "
          "tensor's memory directly, or do something else for some sizes",
          counted(check.sizes.front(), "sample") +
              (check.sizes.size() == 1
                   ? ""
                   : fmt::format(" with the free sizes {}",
                                 fmt::join(check.sizes | std::views::drop(1), " and "))),
          names[index], problem);
    }
  }
}

void check_torchscript(const fs::path& file, const std::vector<Check>& checks,
                       const TracedModel& traced) {
  const torch::jit::GraphOptimizerEnabledGuard plain(false);
  torch::jit::Module module = torch::jit::load(file.string());
  for (const Check& check : checks) {
    std::vector<c10::IValue> inputs;
    std::ranges::transform(check.inputs, std::back_inserter(inputs),
                           [](const c10::IValue& input) { return input.toTensor().clone(); });
    c10::IValue results;
    try {
      results = module.forward(inputs);
    } catch (const std::exception&) {
      fail(
          "the file fails on the sizes {}, so the model uses them in a way that is not a sum of "
          "their products: {}",
          check.sizes, split(current_error_text(), '\n').back());
    }
    compare(check, traced.outputs,
            results.isTuple() ? results : c10::ivalue::Tuple::create(results));
  }
}

/// Has PyTorch's own exporter write `file` from the TorchScript, and then run it.
void convert(const fs::path& script, const fs::path& file, const std::vector<Check>& checks,
             const TracedModel& traced) {
  const fs::path exchange = script.parent_path() / "batches.pt";
  std::vector<c10::IValue> batches;
  std::ranges::transform(checks, std::back_inserter(batches), [](const Check& check) {
    return c10::ivalue::Tuple::create(check.inputs);
  });
  const std::vector<char> pickled = torch::jit::pickle_save(c10::ivalue::Tuple::create(batches));
  replace_file(exchange, {pickled.data(), pickled.size()});

  const fs::path problem = script.parent_path() / "problem.txt";
  const std::string python = environment_variable("TRAINER_PYTHON").value_or("python3");
  const auto status =
      run_program({python, shipped("tools/convert_model.py"), script, exchange, file, problem});
  if (!status) {
    fail(
        "{} takes PyTorch's own exporter, and {} cannot be run: {}\ninstall Python with: pip "
        "install torch{}\nthen put it on PATH, or name it in TRAINER_PYTHON; or export to "
        ".torchscript, which needs no Python",
        file.extension().string(), python, last_system_error(),
        file.extension() == ".onnx" ? " onnx onnxscript onnxruntime" : "");
  }
  if (*status != 0) {
    fail("{}", fs::exists(problem) ? std::string(MappedFile(problem).bytes())
                                   : fmt::format("{} ended with the status {}", python, *status));
  }
  const MappedFile answer(exchange);
  const c10::IValue results =
      torch::jit::pickle_load({answer.bytes().begin(), answer.bytes().end()});
  for (std::size_t index = 0; const Check& check : checks) {
    compare(check, traced.outputs, results.toTupleRef().elements().at(index++));
  }
}

host::Metadata describe(const TracedModel& traced, const Examples& examples, const Check& check,
                        DataInfo info) {
  Json inputs = Json::array();
  for (std::size_t index = 0; const std::string& name : traced.inputs) {
    inputs.push_back(
        {{"name", name},
         {"dtype", c10::getDtypeNames(check.inputs[index++].toTensor().scalar_type()).first},
         {"shape", examples.shape_of(name)}});
  }
  info.sizes.clear();
  host::Metadata metadata = to_metadata(info);
  metadata["inputs"] = dump(inputs);
  metadata["outputs"] = dump(traced.outputs);
  return metadata;
}

/// Returns a description of the inputs.
std::string write_model(const ExportOptions& target, Session& session, NamedModel& model) {
  const Examples examples(session, model, target.free_dims);
  const EvalMode eval_mode(session.components().models);
  const TracedModel traced = trace_model(model, examples);
  const std::vector<Check> checks = make_checks(model, examples, traced);
  const host::Metadata metadata =
      describe(traced, examples, checks.front(), session.components().data_info);

  const fs::path file = fs::absolute(target.file);
  create_folder(file.parent_path());
  std::string scratch = file.parent_path() / ".part.XXXXXX";
  if (::mkdtemp(scratch.data()) == nullptr) {
    fail("cannot write to {}: {}", file.parent_path().string(), last_system_error());
  }
  const auto clean_up = c10::make_scope_exit([&] {
    std::error_code ignored;
    fs::remove_all(scratch, ignored);
  });
  // A large ONNX model is two files, of which one names the other.
  const fs::path draft = fs::path(scratch) / "draft" / file.filename();
  const fs::path script =
      file.extension() == ".torchscript" ? draft : fs::path(scratch) / "model.torchscript";
  create_folder(draft.parent_path());
  traced.module.save(script.string(), {metadata.begin(), metadata.end()});
  check_torchscript(script, checks, traced);
  if (script != draft) {
    convert(script, draft, checks, traced);
  }
  const std::set<fs::path> parts(fs::directory_iterator(draft.parent_path()), {});
  for (const fs::path& part : parts | std::views::reverse) {
    const fs::path place = file.parent_path() / part.filename();
    if (fs::exists(place)) {
      fail("{} already exists; remove it, or choose another name", place.string());
    }
    File(part, O_RDONLY).sync();
    fs::rename(part, place);
  }
  sync_folder(file.parent_path());

  std::vector<std::string> inputs;
  inputs.reserve(traced.inputs.size());
  for (const std::string& name : traced.inputs) {
    inputs.push_back(name + " " + dump(examples.shape_of(name)));
  }
  return fmt::format("it takes {}, and gives {}", fmt::join(inputs, " and "),
                     fmt::join(traced.outputs, " and "));
}

}  // namespace

void export_model(const ExportOptions& target, const RankContext& rank, Session& session) {
  Components& components = session.components();
  if (const auto& source = rank.settings().meta.preloaded_model_path) {
    warn_of_better_weights(*source);
  }
  if (target.is_folder()) {
    rank.log.info(export_folder(target, choose_model(components, target.model)));
    return;
  }
  if (!target.is_whole_model()) {
    Models chosen;
    for (const NamedModel& model : components.models.all()) {
      if (target.model.empty() || &model == &choose_model(components, target.model)) {
        chosen.all().push_back(model);
      }
    }
    const TensorMap tensors = cpu_copies(chosen.merge_adapters());
    write_weights(tensors, components.data_info, target.file);
    rank.log.info(fmt::format("wrote {} to {}", counted(std::ssize(tensors), "tensor"),
                              target.file.string()));
    return;
  }
  NamedModel& model = choose_model(components, target.model);
  components.models.merge_adapters();
  session.start();
  std::string description;
  try {
    description = write_model(target, session, model);
  } catch (const std::exception&) {
    fail("{} cannot be exported to {}: {}", model.label().text, target.file.string(),
         current_error_text());
  }
  session.finish();
  rank.log.info(fmt::format("wrote {}: {}\nit gave the model's outputs for batches of 7 and 1",
                            target.file.string(), description));
}

}  // namespace trainer::cli

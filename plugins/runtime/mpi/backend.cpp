// LibTorch's binary builds have no ProcessGroupMPI. This has the three collectives that a run uses.

#include "sdk/host/backend.h"

#include <ATen/ATen.h>
#include <c10/core/thread_pool.h>
#include <dlfcn.h>
#include <mpi.h>

#include <future>

#include "plugins/runtime/common/future_work.h"

namespace trainer::mpi {
namespace {

using WorkHandle = c10::intrusive_ptr<c10d::Work>;

void check(int status) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  if (int length = 0; status != MPI_SUCCESS) {
    MPI_Error_string(status, text.data(), &length);
    throw std::runtime_error(c10::str("MPI failed: ", text.data()));
  }
}

int as_count(std::size_t count) {
  TORCH_CHECK(count <= INT_MAX, "MPI cannot send ", count, " values at once; use another backend");
  return static_cast<int>(count);
}

class MpiBackend : public c10d::Backend {
 public:
  MpiBackend(int rank, int world_size) : Backend(rank, world_size) {
    run_and_wait([&] {
      int provided = 0;
      check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
      check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
      int own_rank = 0;
      int size = 0;
      check(MPI_Comm_rank(MPI_COMM_WORLD, &own_rank));
      check(MPI_Comm_size(MPI_COMM_WORLD, &size));
      TORCH_CHECK(own_rank == rank && size == world_size, "MPI sees ", size, " of the ", world_size,
                  " ranks, so the launcher is not of the MPI that trainer was built with\n"
                  "use the mpirun of tools/shell, or srun --mpi=pmix");
    });
  }

  // NOLINTNEXTLINE(readability-const-return-type): c10d's signature
  const std::string getBackendName() const override { return "mpi"; }

  void shutdown() override {
    run_and_wait([] { check(MPI_Finalize()); });
  }

  WorkHandle allreduce(std::vector<at::Tensor>& tensors,
                       const c10d::AllreduceOptions& options) override {
    TORCH_CHECK(options.reduceOp == c10d::ReduceOp::SUM && tensors.at(0).is_floating_point(),
                "the MPI backend only sums reals");
    const bool exact = tensors[0].scalar_type() == at::kDouble;
    const at::Tensor staged =
        tensors[0].to(at::kCPU, exact ? at::kDouble : at::kFloat).contiguous();
    return submit(tensors, {staged}, [staged, exact] {
      check(MPI_Allreduce(MPI_IN_PLACE, staged.data_ptr(),
                          as_count(static_cast<std::size_t>(staged.numel())),
                          exact ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD));
    });
  }

  WorkHandle broadcast(std::vector<at::Tensor>& tensors,
                       const c10d::BroadcastOptions& options) override {
    const at::Tensor staged = tensors.at(0).cpu().contiguous();
    return submit(tensors, {staged}, [staged, root = static_cast<int>(options.rootRank)] {
      check(
          MPI_Bcast(staged.data_ptr(), as_count(staged.nbytes()), MPI_BYTE, root, MPI_COMM_WORLD));
    });
  }

  WorkHandle allgather(std::vector<std::vector<at::Tensor>>& outputs,
                       std::vector<at::Tensor>& inputs,
                       const c10d::AllgatherOptions& /*options*/) override {
    const at::Tensor own = inputs.at(0).cpu().contiguous();
    const at::Tensor all = at::stack(std::vector(static_cast<std::size_t>(getSize()), own));
    return submit(outputs.at(0), all.unbind(), [own, all] {
      const int count = as_count(own.nbytes());
      check(MPI_Allgather(own.data_ptr(), count, MPI_BYTE, all.data_ptr(), count, MPI_BYTE,
                          MPI_COMM_WORLD));
    });
  }

 private:
  void run_and_wait(const std::function<void()>& call) {
    const auto task = std::make_shared<std::packaged_task<void()>>(call);
    std::future<void> done = task->get_future();
    thread_.run([task] { (*task)(); });
    done.get();
  }

  /// `call` fills `staged`, on the CPU, and those are copied to `results`.
  WorkHandle submit(const std::vector<at::Tensor>& results, const std::vector<at::Tensor>& staged,
                    const std::function<void()>& call) {
    auto work = c10::make_intrusive<runtime::FutureWork>(results);
    if (results.front().is_cpu()) {
      thread_.run([call, staged, work] {
        try {
          call();
          work->deliver(staged);
        } catch (...) {
          work->getFuture()->setError(std::current_exception());
        }
      });
    } else {
      // The copy back belongs on the caller's stream.
      run_and_wait(call);
      work->deliver(staged);
    }
    return work;
  }

  /// Makes every MPI call, in order, while the backward pass goes on.
  c10::ThreadPool thread_{1};
};

/// Open MPI's own modules look for its symbols in the global scope, and plugins load outside it.
void make_mpi_global() {
  if (Dl_info library{}; ::dladdr(reinterpret_cast<void*>(&MPI_Init_thread), &library) != 0) {
    ::dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
  }
}

class MpiPlugin : public host::BackendPlugin {
 public:
  bool serves_cpu() const override { return true; }
  c10d::ProcessGroup::BackendType type() const override {
    return c10d::ProcessGroup::BackendType::MPI;
  }

  c10::intrusive_ptr<c10d::Backend> connect(const host::BackendOptions& options) override {
    make_mpi_global();
    backend_ = c10::make_intrusive<MpiBackend>(options.rank, options.world_size);
    return backend_;
  }

  /// mpirun takes a process that ends without this for one that has failed.
  void disconnect() override {
    if (backend_) {
      backend_->shutdown();
    }
  }

 private:
  c10::intrusive_ptr<c10d::Backend> backend_;
};

}  // namespace
}  // namespace trainer::mpi

TRAINER_RUNTIME_PLUGIN(backends, trainer::mpi::MpiPlugin)

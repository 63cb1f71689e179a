// The scripts' paths that a set-up machine never takes, against stand-ins for curl, apt and conda.

#include "tests/support/process.h"
#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

class Tools : public Sandbox {
 protected:
  /// A PATH with the basic commands alone.
  Tools() {
    fs::create_directory("bin");
    const Outcome linked = Process({"bash", "-c", R"(ln -s $(type -P "$@") bin/)", "bash", "bash",
                                    "cat", "chmod", "cut", "dirname", "gzip", "mkdir", "mktemp",
                                    "mv", "rm", "sha256sum", "stat", "touch", "uname"})
                               .wait();
    EXPECT_EQ(linked.status, 0) << linked;
  }

  static void stand_in(const std::string& name, const std::string& script) {
    fs::permissions(write("bin/" + name, "#!/usr/bin/env bash\n" + script), fs::perms::owner_all);
  }

  static Outcome run(const Words& command) {
    return Process(Words{"PATH=" + fs::absolute("bin").string(),
                         "TRAINER_CACHE=" + fs::absolute("cache").string(),
                         "TRAINER_DATA=" + fs::absolute("data").string()} +
                   command)
        .wait();
  }

  static Outcome use_environment() {
    return run({"bash", "-euc", R"(source "$0"; use_environment build; echo "$prefix")",
                source_folder() / "tools/lib/environment.sh"});
  }

  static constexpr const char* kWrongDownload = R"(echo wrong | gzip >"${*: -2:1}")";
};

TEST_F(Tools, UseCondaOnceWhenItIsAllThereIs) {
  stand_in("conda", R"(echo "$*" >>calls; mkdir -p "${*: -3:1}")");
  const Outcome first = use_environment();
  EXPECT_THAT(first.out, has(fs::absolute("cache/env/build-").string()));
  EXPECT_EQ(use_environment().out, first.out);
  EXPECT_THAT(read("calls"), has("env create --yes", "tools/env/build.yml"));
  EXPECT_EQ(std::ranges::count(read("calls"), '\n'), 1);
}

TEST_F(Tools, ChooseCudaOnlyForADriverAndAGpuThatItSupports) {
  fs::create_symlink("/usr/bin/awk", "bin/awk");
  const auto choose = [](const std::string& gpus) {
    stand_in("nvidia-smi", "printf '" + gpus + "\\n'");
    const Outcome outcome =
        run({"TRAINER_PRESET=", "TRAINER_LIBTORCH=", "bash", "-euc",
             R"(source "$0"; choose_preset)", source_folder() / "tools/lib/environment.sh"});
    return outcome.out + outcome.err;
  };
  EXPECT_EQ(choose("580.65.06, 7.5"), "cuda\n");
  EXPECT_EQ(choose("590.1, 6.1\\n590.1, 12.0"), "cuda\n");
  EXPECT_THAT(choose("580.65.06, 7.0"), has("default\n", "capability 7.5 or later", "has 7.0"));
  EXPECT_THAT(choose("570.2, 9.0"), has("default\n", "driver 580 or later"));
  EXPECT_EQ(choose("No devices were found"), "default\n");
}

TEST_F(Tools, BuildNoWheelForATorchThatIsTooOldOrMisspelt) {
  const auto error = [](const Words& arguments) {
    const Outcome outcome = Process(Words{source_folder() / "tools/wheel"} + arguments).wait();
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  EXPECT_THAT(error({"--torch=2.9.1"}), has("2.10 or later"));
  EXPECT_THAT(error({"--torch", "2.11"}), has("not a version of torch, such as"));
  EXPECT_THAT(error({"--torch"}), has("usage"));
  EXPECT_THAT(error({"2.11.0"}), has("usage"));
}

TEST_F(Tools, DoNotTrustAHalfMadeEnvironment) {
  stand_in("mamba", R"(echo >>calls; mkdir -p "${*: -3:1}"; exit 1)");
  EXPECT_EQ(use_environment().status, 2);
  EXPECT_THAT(use_environment().err, has("could not make the environment"));
  EXPECT_EQ(read("calls"), "\n\n");
}

TEST_F(Tools, InstallIntoNoFolderThatHoldsAnything) {
  write("mine/notes.txt", "precious");
  const Outcome outcome = Process({source_folder() / "tools/install", "mine"}).wait();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, has("is not an empty folder"));
  EXPECT_EQ(read("mine/notes.txt"), "precious");
}

TEST_F(Tools, RefuseAMicromambaWithTheWrongChecksum) {
  stand_in("curl", kWrongDownload);
  const Outcome outcome = use_environment();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, has("wrong checksum"));
  EXPECT_TRUE(fs::is_empty("cache/bin"));
}

TEST_F(Tools, RefuseDataWithTheWrongChecksum) {
  stand_in("curl", kWrongDownload);
  const Outcome outcome = run({source_folder() / "tools/get-data", "fashion-mnist"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, has("wrong checksums"));
  EXPECT_FALSE(fs::exists("data/fashion-mnist"));
}

TEST_F(Tools, FetchDataFromItsHomeWithoutDebianAndRepairIt) {
  const Outcome real =
      Process({"bash", "-c",
               R"(cd "${TRAINER_DATA:-$HOME/.cache/trainer}/fashion-mnist" && printf %s "$PWD")"})
          .wait();
  if (real.status != 0) {
    GTEST_SKIP() << "the data is absent; run tools/get-data fashion-mnist";
  }
  fs::create_directory_symlink(real.out, "home");
  stand_in("curl", R"(url=${*: -1}; cat "home/${url##*/}" >"${*: -2:1}")");
  const Words command = {source_folder() / "tools/get-data", "fashion-mnist"};
  EXPECT_THAT(run(command).err, has("Fetching"));
  EXPECT_EQ(run(command).err, "");
  write("data/fashion-mnist/t10k-labels-idx1-ubyte.gz", "damaged");
  EXPECT_EQ(run(command).status, 0);
  EXPECT_TRUE(read("data/fashion-mnist/t10k-labels-idx1-ubyte.gz") ==
              read("home/t10k-labels-idx1-ubyte.gz"));
}

}  // namespace
}  // namespace trainer::test

#include "base/cpu_quota.hpp"

#include <catch2/catch_test_macros.hpp>

#include "scratch_folder.hpp"

namespace {

// A made-up /proc/self, and the folders that it says are mounted.
struct Machine : ScratchFolder {
  std::string mounts = "20 1 0:20 / / rw - overlay overlay rw\n";

  void mount(const std::string& root, const std::string& folder, const std::string& kind) {
    mounts += "30 20 0:26 " + root + " " + path + "/" + folder + " rw shared:9 - " + kind + "\n";
  }
  void set(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(path + "/" + file).parent_path());
    write(file, text + "\n");
  }
  int64_t quota(const std::string& groups) const {
    write("mountinfo", mounts);
    set("cgroup", groups);
    return samewise::core::cpu_quota(path).value_or(0);
  }
};

}  // namespace

TEST_CASE_METHOD(Machine, "a quota of cgroup v2 is the least on the way to the group, rounded up") {
  mount("/", "v\\0402", "cgroup2 cgroup2 rw");
  CHECK(quota("0::/") == 0);
  set("v 2/cpu.max", "max 100000");
  CHECK(quota("0::/") == 0);
  set("v 2/cpu.max", "800000 100000");
  CHECK(quota("0::/") == 8);
  set("v 2/pod/cpu.max", "250000 100000");
  set("v 2/pod/a:b/cpu.max", "400000 100000");
  CHECK(quota("0::/pod/a:b") == 3);
  set("v 2/pod/a:b/cpu.max", "1000 100000");
  CHECK(quota("0::/pod/a:b") == 1);
  CHECK(quota("0::/other") == 8);
  CHECK(quota("0::/../outside") == 0);
}

TEST_CASE_METHOD(Machine, "a quota of cgroup v1 is found where the group itself is mounted") {
  mount("/docker/1", "cpuset", "cgroup cgroup rw,cpuset");
  mount("/docker/1", "cpu", "cgroup cgroup rw,cpu,cpuacct");
  mount("/", "unified", "cgroup2 cgroup2 rw");
  const std::string groups = "5:cpuset:/\n4:cpu,cpuacct:/docker/1\n0::/";
  set("cpu/cpu.cfs_period_us", "50000");
  set("cpu/cpu.cfs_quota_us", "-1");
  CHECK(quota(groups) == 0);
  set("cpu/cpu.cfs_quota_us", "100000");
  CHECK(quota(groups) == 2);
  CHECK(quota("4:cpu,cpuacct:/docker/12") == 0);
}

TEST_CASE_METHOD(Machine, "files that are missing or make no sense give no quota") {
  CHECK_FALSE(samewise::core::cpu_quota(path));
  mount("/", "v2", "cgroup2 cgroup2 rw");
  mounts += " - cgroup2 \\\n";
  for (const char* text : {"", "100000", "100000 0", "a b", "-5 100000"}) {
    set("v2/cpu.max", text);
    CHECK(quota("\n0::/") == 0);
  }
}

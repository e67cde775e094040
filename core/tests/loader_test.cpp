#include <dlfcn.h>

#include "mock.hpp"
#include "scratch_folder.hpp"

namespace {

const sw_backend_info* backend_named(const Context& context, std::string_view name) {
  for (const sw_backend_info* info : context.backends()) {
    if (info->name == name) return info;
  }
  return nullptr;
}

std::string legacy_bytes() {
  const File file(Context().open("legacy").info().backend->path);
  return {reinterpret_cast<const char*>(file.bytes().data()), file.bytes().size()};
}

Context searching(const std::string& folders) {
  setenv("SAMEWISE_PLUGIN_PATH", folders.c_str(), 1);
  const Context context;
  unsetenv("SAMEWISE_PLUGIN_PATH");
  return context;
}

}  // namespace

TEST_CASE("a file that is no plugin is unavailable with its cause, and the others still work") {
  const ScratchFolder folder;
  Dl_info core{};
  dladdr(sw_version(), &core);
  folder.write("libsamewise_text.so", "hello");
  folder.write("libsamewise_short.so", legacy_bytes().substr(0, 5000));
  std::filesystem::create_symlink(core.dli_fname, folder.path + "/libsamewise_other.so");
  std::string needy = legacy_bytes();
  needy.replace(needy.find("libm.so"), 4, "libQ");
  folder.write("libsamewise_needy.so", needy);

  const Context context = searching(folder.path);
  CHECK_THAT(backend_named(context, "text")->reason, ContainsSubstring("is no shared library"));
  CHECK_THAT(backend_named(context, "short")->reason, ContainsSubstring("cut short"));
  CHECK_THAT(backend_named(context, "other")->reason, ContainsSubstring("sw_plugin_entry"));
  CHECK_THAT(backend_named(context, "needy")->reason, ContainsSubstring("libQ.so"));
  CHECK(backend_named(context, "reference")->reason == nullptr);
  CHECK_THROWS_WITH(context.open("text"), ContainsSubstring("backend \"text\" is unavailable"));
  CHECK_THROWS_WITH(context.open(folder.path), ContainsSubstring("it is a folder"));
  CHECK_THROWS_WITH(context.open("/no/such.so"), ContainsSubstring("/no/such.so: No such file"));
  CHECK_THROWS_WITH(context.open("absent"), ContainsSubstring("reference"));
}

TEST_CASE("opening one backend loads no other, and the first of two with one name wins") {
  const ScratchFolder folder;
  const std::string copy = folder.write("libsamewise_legacy.so", legacy_bytes());
  const Context context = searching(folder.path);
  context.open("reference");
  CHECK(dlopen(copy.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr);
  CHECK(context.open("legacy").info().backend->path == copy);
  CHECK_THAT(context.backends().back()->reason, ContainsSubstring("is hidden by " + copy));
}

TEST_CASE("plugins are never found in the working directory") {
  const ScratchFolder folder;
  folder.write("libsamewise_here.so", legacy_bytes());
  const auto before = std::filesystem::current_path();
  std::filesystem::current_path(folder.path);
  const Context context = searching(":.");
  std::filesystem::current_path(before);
  CHECK(backend_named(context, "here") == nullptr);
}

TEST_CASE("a plugin's table is checked") {
  Mock mock;
  SECTION("another major version") {
    mock.table.abi_major = 2;
    CHECK_THROWS_WITH(mock.open(), ContainsSubstring("built for ABI 2.0"));
  }
  SECTION("a missing entry") {
    mock.table.run = nullptr;
    CHECK_THROWS_WITH(mock.open(), ContainsSubstring("has no \"run\""));
  }
  SECTION("a backend that cannot start") {
    mock.table.count_devices = [](uint64_t* count) -> sw_status { return *count = 0, SW_OK; };
    CHECK_THROWS_WITH(mock.open(), "backend \"mock\" is unavailable: it found no device");
  }
  SECTION("entries past an older table's end are not read") {
    mock.table.struct_size = offsetof(sw_plugin, count_devices);
    mock.table.count_devices = [](uint64_t*) -> sw_status { return SW_UNAVAILABLE; };
    CHECK(mock.open().name() == "mock");
  }
}

TEST_CASE("an unknown option is an error") {
  const Context context;
  for (const char* name : {"legacy", "reference"}) {
    CHECK_THROWS_WITH(context.open(name, {{"speed", "high"}}),
                      ContainsSubstring("no option \"speed\""));
  }
}

TEST_CASE("a backend of priority 0 is used only when it is named") {
  const Context context;
  const Graph g;
  g.output("y", round(g.input("x", SW_F32, {1})));
  CHECK(run_floats(Executable(context, g), {floats({2.5})}) == Floats{2});
  CHECK(run_floats(Executable(context, g, {.devices = {context.open("legacy")}}),
                   {floats({2.5})}) == Floats{3});
}

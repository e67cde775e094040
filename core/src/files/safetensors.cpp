// safetensors: the size of a JSON header, the header, and then the tensors' elements.
#include <bit>
#include <nlohmann/json.hpp>
#include <set>

#include "files/formats.hpp"

namespace samewise::core {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t largest_header = 100'000'000;  // As in the format's own library.
constexpr const char* metadata_key = "__metadata__";

constexpr std::pair<sw_dtype, const char*> safetensors_types[] = {
    {SW_BOOL, "BOOL"},     {SW_U8, "U8"},
    {SW_I8, "I8"},         {SW_U16, "U16"},
    {SW_I16, "I16"},       {SW_U32, "U32"},
    {SW_I32, "I32"},       {SW_U64, "U64"},
    {SW_I64, "I64"},       {SW_F16, "F16"},
    {SW_BF16, "BF16"},     {SW_F32, "F32"},
    {SW_F64, "F64"},       {SW_F8E4M3FN, "F8_E4M3"},
    {SW_F8E5M2, "F8_E5M2"}};

struct StoredTensor {
  std::string name;
  Type type;
  int64_t begin;  // In bytes, from the end of the header.
  int64_t end;
};

struct Header {
  std::vector<StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

std::string tensor_label(const std::string& name) { return "tensor " + Json(name).dump(); }

StoredTensor stored_tensor(const std::string& name, const Json& fields) {
  const std::string label = tensor_label(name);
  if (!fields.contains("dtype") || !fields.contains("shape") || !fields.contains("data_offsets")) {
    invalid(label, " lacks its dtype, shape or data_offsets");
  }
  const auto sizes = fields["shape"].get<std::vector<int64_t>>();
  const auto range = fields["data_offsets"].get<std::vector<int64_t>>();
  if (range.size() != 2) invalid(label, " must have two offsets");
  for (const auto& [dtype, known] : safetensors_types) {
    if (fields["dtype"] != known) continue;
    return {name, {dtype, Ints(sizes.data(), sizes.data() + sizes.size())}, range[0], range[1]};
  }
  invalid(label, " has the unsupported type ", fields["dtype"].dump());
}

// The callback refuses what the format lacks as soon as it is met, and takes each tensor out of the
// document. So a hostile header needs little memory, and the parser stays linear.
Header parse_header(const std::string& text) {
  using Event = Json::parse_event_t;
  Header header;
  std::string name;
  std::set<std::string> keys[2];  // Of the open objects.
  size_t sizes = 0;
  const auto need = [](bool holds, const auto&... what) {
    if (!holds) invalid("its header is malformed: expected ", what...);
  };
  const auto on_event = [&](int depth, Event event, Json& parsed) {
    const bool starts_value =
        event == Event::value || event == Event::array_start || event == Event::object_start;
    if (event == Event::key) {
      const auto& key = parsed.get_ref<const std::string&>();
      if (!keys[depth - 1].insert(key).second) invalid("its header has ", parsed.dump(), " twice");
      if (depth == 1) {
        name = key;
        keys[1].clear();
      } else if (name != metadata_key && key != "dtype" && key != "shape" &&
                 key != "data_offsets") {
        invalid(tensor_label(name), " has the unknown field ", parsed.dump());
      }
    } else if (starts_value && depth < 2) {
      need(event == Event::object_start ||
               (event == Event::value && parsed.is_null() && name == metadata_key),
           "'{'");
    } else if (starts_value && depth == 2) {
      need(event == Event::array_start ? name != metadata_key : parsed.is_string(),
           "a string or a list of sizes");
      sizes = 0;
    } else if (starts_value) {
      need(parsed.is_number_unsigned() && parsed.get<uint64_t>() <= INT64_MAX,
           "a size from 0 to 2^63 - 1");
      need(++sizes <= SW_MAX_RANK, "at most ", +SW_MAX_RANK, " sizes");
    } else if (event == Event::object_end && depth == 1) {
      if (name == metadata_key) {
        parsed.get_to(header.metadata);
      } else {
        header.tensors.push_back(stored_tensor(name, parsed));
      }
      return false;
    }
    return true;
  };
  need(text.find('\0') == text.npos, "no NUL");  // The parser would stop at one.
  try {
    std::ignore = Json::parse(text, on_event);
  } catch (const Json::exception& error) {
    const std::string_view why = error.what();
    invalid("its header is malformed: ", why.substr(why.find(' ') + 1, 300));
  }
  return header;
}

// Sorts the tensors by offset. They must cover the data exactly, so they cannot ask for more memory
// than the file has bytes.
void check_ranges(std::vector<StoredTensor>& tensors, int64_t data_size) {
  std::ranges::sort(tensors, {}, [](const StoredTensor& t) { return std::pair(t.begin, t.end); });
  int64_t covered = 0;
  for (const auto& [name, type, begin, end] : tensors) {
    const std::string label = tensor_label(name);
    int64_t bytes = element_size(type.dtype);
    for (const int64_t size : type.shape) {
      if (__builtin_mul_overflow(bytes, size, &bytes)) invalid("the size of ", label, " overflows");
    }
    if (end - begin != bytes) {
      invalid(label, " is ", type.text(), ", which takes ", bytes, " bytes, but its offsets give ",
              end - begin);
    }
    if (begin < covered) invalid(label, " overlaps another");
    if (begin > covered) invalid("there is a gap before ", label);
    if (end > data_size) invalid("it is cut short inside ", label);
    type.check();
    covered = end;
  }
  if (covered != data_size) invalid("it goes on after the last tensor");
}

std::string format_header(FileEntries entries) {
  Json header = Json::object();
  int64_t end = 0;
  for (const FileEntry& entry : entries) {
    const std::string name(entry.name);
    if (!decode_utf8(name) || !decode_utf8(entry.text))
      invalid("a name or some metadata is not UTF-8");
    if (!entry.string_offsets.empty()) invalid("safetensors files hold no strings");
    if (entry.tensor == nullptr) {
      header[metadata_key][name] = std::string(entry.text);
      continue;
    }
    if (name == metadata_key) invalid("no tensor may be named ", name);
    if (header.contains(name)) invalid(tensor_label(name), " is given twice");
    const Type& type = entry.tensor->type();
    const int64_t begin = std::exchange(end, checked_add(end, type.bytes()));
    header[name] = {{"shape", std::vector(type.shape.begin(), type.shape.end())},
                    {"data_offsets", {begin, end}}};
    for (const auto& [dtype, known] : safetensors_types) {
      if (dtype == type.dtype) header[name]["dtype"] = known;
    }
  }
  std::string text = header.dump();
  // Readers that map the file want the elements aligned.
  return text.append(-text.size() % 8, ' ');
}

}  // namespace

void read_safetensors(const InputFile& file, const VisitEntry& visit) {
  Reader reader = file.reader();
  uint64_t size = 0;
  reader.read(&size, sizeof size);
  if (size > largest_header) {
    const std::string kind = identify(file.start()).description;
    invalid("it does not start as safetensors files do: ",
            !kind.empty()
                ? "it is " + kind
                : join("its header would have ", size, " bytes; the limit is ", largest_header));
  }
  if (size > reader.left) invalid("it is cut short inside its header");
  Header header = parse_header(reader.read_text(size));
  check_ranges(header.tensors, static_cast<int64_t>(reader.left));
  for (const auto& [key, value] : header.metadata) visit({key, nullptr, value});
  for (const StoredTensor& stored : header.tensors) {
    visit({stored.name, read_elements(reader, stored.type).get()});
  }
}

void write_safetensors(const sw_output_file& file, FileEntries entries) {
  // The widest first, so that each tensor is aligned.
  std::vector<FileEntry> sorted(entries.begin(), entries.end());
  std::ranges::stable_sort(sorted, std::greater(), [](const FileEntry& entry) {
    return entry.tensor != nullptr ? element_size(entry.tensor->type().dtype) : 0;
  });
  const std::string header = format_header(sorted);
  const uint64_t size = header.size();
  if (size > largest_header) invalid("its header would pass the limit of 100 MB");
  file.append({reinterpret_cast<const char*>(&size), sizeof size});
  file.append(header);
  for (const FileEntry& entry : sorted) {
    if (entry.tensor != nullptr) file.append(bytes_of(*dense_on_host(*entry.tensor)));
  }
}

}  // namespace samewise::core

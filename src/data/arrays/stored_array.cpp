#include "data/arrays/stored_array.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/copy_bytes.h"
#include "data/codecs/byte_view.h"
#include "tensor/convert.h"
#include "tensor/shape.h"

namespace octavo::data {
namespace {

constexpr size_t kMostResidentBytes = size_t{8} << 20;

// Pages of a mapped file count as the process's memory once they were read, until they are handed back.
void release_pages(const std::byte* begin, const std::byte* end) {
  const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const uintptr_t first = reinterpret_cast<uintptr_t>(begin) / page * page;
  madvise(reinterpret_cast<void*>(first), reinterpret_cast<uintptr_t>(end) - first, MADV_DONTNEED);
}

// Makes a native row-major tensor of stored items.
Tensor decode_items(std::span<std::byte> items, const NpyHeader& header, Shape shape) {
  if (header.big_endian) {
    for (size_t i = 0; i < items.size(); i += header.item_size)
      std::ranges::reverse(items.subspan(i, header.item_size));
  }
  if (header.type == DType::Bool) {
    for (std::byte& item : items) item = std::byte{item != std::byte{0}};
  }
  if (header.fortran_order) std::ranges::reverse(shape);
  Tensor tensor(header.type, std::move(shape));
  if (header.item_size == size_of(header.type)) {
    copy_bytes(items, tensor.bytes().data());
  } else {
    for (int64_t i = 0; i < tensor.size(); ++i) {
      long double wide = 0;
      std::memcpy(&wide, &items[i * sizeof wide], sizeof wide);
      tensor.values<double>()[i] = static_cast<double>(wide);
    }
  }
  if (!header.fortran_order) return tensor;
  Shape order(tensor.rank());
  std::iota(order.rbegin(), order.rend(), 0);
  return transpose(tensor, order);
}

// Copies `count` runs of `length` bytes, `stride` apart, out of a mapped file.
std::vector<std::byte> gather_runs(const std::byte* first, size_t count, size_t length, size_t stride) {
  std::vector<std::byte> items(count * length);
  const std::byte* resident = first;
  for (size_t i = 0; i < count && length > 0; ++i) {
    const std::byte* end = first + i * stride + length;
    std::memcpy(&items[i * length], end - length, length);
    if (i + 1 == count || static_cast<size_t>(end - resident) > kMostResidentBytes) {
      release_pages(std::exchange(resident, end), end);
    }
  }
  return items;
}

std::unique_ptr<MappedFile> inflate_to_temporary_file(Bytes archive, const ZipMember& member) {
  const char* folder = std::getenv("TMPDIR");
  const std::string pattern = fmt::format("{}/octavo-XXXXXX", folder && *folder ? folder : "/tmp");
  const auto require = [&](bool done) {
    if (!done)
      fail_input("cannot unpack it to {}: {}; TMPDIR chooses the folder", pattern, std::strerror(errno));
  };
  std::string path = pattern;
  const int descriptor = mkstemp(path.data());
  require(descriptor >= 0);
  unlink(path.c_str());  // At once, so that not even a kill leaves it behind.
  const std::unique_ptr<FILE, int (*)(FILE*)> file(fdopen(descriptor, "wb"), std::fclose);
  require(file != nullptr);

  size_t written = 0;
  extract(archive, member, [&](Bytes piece) {
    require(std::fwrite(piece.data(), 1, piece.size(), file.get()) == piece.size());
    written += piece.size();
    if (written % kMostResidentBytes < piece.size())
      release_pages(archive.data(), archive.data() + archive.size());
    return true;
  });
  require(std::fflush(file.get()) == 0);
  return std::make_unique<MappedFile>(fmt::format("/proc/self/fd/{}", descriptor));
}

}  // namespace

StoredArray::StoredArray(std::string path, Bytes file, std::optional<ZipMember> member)
    : path_(std::move(path)), member_(std::move(member)) {
  if (member_) key_ = member_->name.substr(0, member_->name.rfind(".npy"));
  header_ = with_context(description(), [&] {
    if (!member_) return parse_npy_header(file, file.size());
    std::string start;
    extract(file, *member_,
            [&](Bytes piece) { return start.append(as_text(piece)).size() < kLongestNpyHeader; });
    return parse_npy_header(as_bytes(start), member_->size);
  });
}

Tensor StoredArray::read() const {
  const MappedFile file(path_);
  return with_context(description(), [&] {
    const size_t size = element_count(shape()) * header_.item_size;
    std::vector<std::byte> contents;
    const auto append = [&](Bytes piece) {
      contents.insert(contents.end(), piece.begin(), piece.end());
      return true;
    };
    if (member_) {
      extract(file.bytes(), *member_, append);
    } else {
      append(ByteView(file.bytes()).part(0, header_.data_offset + size));
    }
    return decode_items(std::span(contents).subspan(header_.data_offset, size), header_, shape());
  });
}

Tensor StoredArray::read_row(int64_t row, int64_t taken) const {
  const int64_t rows = shape()[0];
  if (rows == taken) return read();
  const MappedFile file(path_);
  return with_context(description(), [&] {
    const Bytes elements =
        member_ && member_->deflated ? inflated_elements(file.bytes()) : elements_in(file.bytes());
    Shape row_shape = shape();
    row_shape[0] = taken;
    const size_t count = element_count(row_shape) / taken, item = header_.item_size;
    std::vector<std::byte> items =
        header_.fortran_order ? gather_runs(elements.data() + row * item, count, taken * item, rows * item)
                              : gather_runs(elements.data() + row * count * item, 1, taken * count * item, 0);
    return decode_items(items, header_, std::move(row_shape));
  });
}

std::string StoredArray::description() const {
  return member_ ? fmt::format("{}: array '{}'", path_, key_) : path_;
}

Bytes StoredArray::elements_in(Bytes file) const {
  const uint64_t offset = (member_ ? member_->offset : 0) + header_.data_offset;
  return ByteView(file).part(offset, element_count(shape()) * header_.item_size);
}

Bytes StoredArray::inflated_elements(Bytes file) const {
  const std::scoped_lock lock(inflating_);
  if (!inflated_) inflated_ = inflate_to_temporary_file(file, *member_);
  return inflated_->bytes().subspan(header_.data_offset);
}

bool is_array_file(Bytes file) {
  return as_text(file).starts_with(kNpyMagic) || as_text(file).starts_with("PK\3\4");
}

StoredArrays open_arrays(const std::string& path) {
  const MappedFile file(path);
  if (!as_text(file.bytes()).starts_with("PK"))
    return {std::make_shared<StoredArray>(path, file.bytes(), std::nullopt)};
  const std::vector<ZipMember> members = with_context(path, [&] { return list_zip(file.bytes()); });
  StoredArrays arrays;
  for (const ZipMember& member : members) {
    if (!member.name.ends_with(".npy")) {
      fail_input("{}: is an archive that holds '{}', not one that numpy.savez wrote", path, member.name);
    }
    arrays.push_back(std::make_shared<StoredArray>(path, file.bytes(), member));
  }
  return arrays;
}

}  // namespace octavo::data

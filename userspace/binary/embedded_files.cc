#include "binary/embedded_files.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <mutex>

#include "binary/file_search.h"
#include "formats/read_limits.h"
#include "model/error.h"

namespace addrtop {
namespace {

constexpr std::size_t embedded_piece_size = std::size_t{2} << 20;
constexpr ReadLimit embedded_name_size{256, "for an embedded file's name", ReadLimit::Unit::bytes};
constexpr ReadLimit embedded_file_count{u64{1} << 16, "embedded files"};

// A small archive must not fill the memory. Programs pack to about a quarter.
ReadLimit limit_for_unpacking(u64 packed_bytes) {
  return {(u64{256} << 20) + 32 * packed_bytes, "unpacked from so few bytes of embedded files",
          ReadLimit::Unit::bytes};
}

// The lock also guards the finished files of each archive.
struct OpenArchives {
  std::mutex mutex;
  std::vector<const EmbeddedFiles*> all;
};

OpenArchives& open_archives() {
  static OpenArchives archives;
  return archives;
}

}  // namespace

EmbeddedFiles::EmbeddedFiles() {
  const std::lock_guard lock(open_archives().mutex);
  open_archives().all.push_back(this);
}

EmbeddedFiles::~EmbeddedFiles() {
  const std::lock_guard lock(open_archives().mutex);
  std::erase(open_archives().all, this);
}

std::string EmbeddedFiles::name_for(const binary_cache::Key& key, binary_cache::Part part) {
  return part == binary_cache::Part::binary ? key.own_name : binary_cache::debug_name(key.own_name);
}

void EmbeddedFiles::pack(const ElfFile& file, const std::string& name,
                         const std::function<void(Bytes piece)>& write) {
  Compressor compressor;
  std::vector<std::byte> plain(std::min<u64>(embedded_piece_size, file.size()));
  ByteWriter piece;
  for (u64 offset = 0; offset < file.size();) {
    const ssize_t size = ::pread(file.fd(), plain.data(), plain.size(), static_cast<off_t>(offset));
    if (size < 0 && errno == EINTR) continue;
    if (size <= 0 || file.was_rewritten()) {
      const std::string why = size < 0 ? errno_text(errno) : "it is being rewritten";
      throw failure(fmt::format("cannot read {}: {}", present_path_of(file), why),
                    "export again when no build is running");
    }
    piece.clear();
    piece.sized(std::as_bytes(std::span(name)));
    piece.varint(file.size());
    piece.varint(offset);
    piece.append(compressor.compress(Bytes(plain).first(static_cast<std::size_t>(size))));
    write(piece.bytes());
    offset += static_cast<u64>(size);
  }
}

void EmbeddedFiles::take(Bytes piece) {
  ByteReader in(piece);
  const std::string_view name = as_text(in.sized());
  const u64 size = in.varint();
  const u64 offset = in.varint();
  embedded_name_size.check(name.size());
  embedded_file_count.check(files_.size() + 1);
  if (offset == 0) {
    unfinished_ = {std::string(name), size};
    unfinished_.file = rings::UniqueFd(::memfd_create("embedded", MFD_CLOEXEC));
  } else if (name != unfinished_.name || offset != unfinished_.filled || !unfinished_.file) {
    return;  // the reader has told of the piece that it left out
  }

  if (!decompressor_) decompressor_.emplace();
  const Bytes plain = decompressor_->decompress(in.rest(), embedded_piece_size);
  if (plain.size() > unfinished_.size - offset) throw Malformed("an embedded file is too long");
  packed_bytes_ += piece.size();
  limit_for_unpacking(packed_bytes_).add(unpacked_bytes_, plain.size());
  for (Bytes rest = plain; !rest.empty();) {
    const ssize_t count =
        unfinished_.file ? ::write(unfinished_.file.get(), rest.data(), rest.size()) : -1;
    if (count >= 0) {
      rest = rest.subspan(static_cast<std::size_t>(count));
    } else if (errno != EINTR) {
      throw failure("cannot unpack the archive's binaries: " + errno_text(errno),
                    "free some memory, or raise ulimit -n and -f");
    }
  }
  unfinished_.filled += plain.size();
  if (unfinished_.filled != unfinished_.size) return;
  const std::lock_guard lock(open_archives().mutex);
  files_.try_emplace(unfinished_.name, std::move(unfinished_.file));
  unfinished_ = {};
}

rings::UniqueFd EmbeddedFiles::open(const binary_cache::Key& key, binary_cache::Part part) {
  const std::string name = name_for(key, part);
  const std::lock_guard lock(open_archives().mutex);
  for (const EmbeddedFiles* archive : open_archives().all) {
    if (const auto found = archive->files_.find(name); found != archive->files_.end())
      return rings::UniqueFd(::fcntl(found->second.get(), F_DUPFD_CLOEXEC, 0));
  }
  return {};
}

}  // namespace addrtop

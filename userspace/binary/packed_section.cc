#include "binary/packed_section.h"

#define ZLIB_CONST
#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include <array>

namespace addrtop {
namespace {

[[noreturn]] void throw_damaged() { throw Malformed("cannot be unpacked"); }

}  // namespace

class PackedSection::Decoder {
 public:
  Decoder(bool is_zstd, bool is_rationed)
      : zstd_(is_zstd ? ZSTD_createDCtx() : nullptr, ZSTD_freeDCtx) {
    // The window is held in memory, and zstd's levels up to 19 need no more than this.
    constexpr int log_of_8_mib = 23;
    if (zstd_ && is_rationed)
      ZSTD_DCtx_setParameter(zstd_.get(), ZSTD_d_windowLogMax, log_of_8_mib);
    if (!zstd_ && inflateInit(&zlib_) != Z_OK) throw_damaged();
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { inflateEnd(&zlib_); }

  // Takes from `input`, and returns how many bytes it wrote. A linker that compresses on several
  // threads writes several streams in a row.
  std::size_t decode(std::span<std::byte> output) {
    if (zstd_) {
      ZSTD_inBuffer from{input.data(), input.size(), 0};
      ZSTD_outBuffer to{output.data(), output.size(), 0};
      if (ZSTD_isError(ZSTD_decompressStream(zstd_.get(), &to, &from)) != 0) throw_damaged();
      input = input.subspan(from.pos);
      return to.pos;
    }
    zlib_.next_in = reinterpret_cast<const Bytef*>(input.data());
    zlib_.avail_in = static_cast<uInt>(input.size());
    zlib_.next_out = reinterpret_cast<Bytef*>(output.data());
    zlib_.avail_out = static_cast<uInt>(output.size());
    const int result = inflate(&zlib_, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) throw_damaged();
    input = input.last(zlib_.avail_in);
    const std::size_t written = output.size() - zlib_.avail_out;
    if (result == Z_STREAM_END) inflateReset(&zlib_);
    return written;
  }

  std::array<std::byte, 64 << 10> buffer{};
  Bytes input;

 private:
  std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> zstd_;
  z_stream zlib_{};
};

// libelf would read the whole section to tell its header.
PackedSection::PackedSection(const ElfFile& file, const GElf_Shdr& header, bool is_gnu_form)
    : file_(file.fd()),
      offset_(header.sh_offset),
      end_(header.sh_offset + header.sh_size),
      is_rationed_(file.ration() != nullptr) {
  constexpr u32 zstd_kind = 2;
  // libelf has the same bound, against a small file that claims all of our memory.
  constexpr u64 best_ratio = 1032;
  std::array<std::byte, sizeof(Elf64_Chdr)> start{};
  if (end_ < offset_ || end_ > file.size() ||
      ::pread(file_, start.data(), start.size(), static_cast<off_t>(offset_)) <= 0)
    throw_damaged();
  ByteReader in(start);
  u32 kind = ELFCOMPRESS_ZLIB;
  if (is_gnu_form) {
    if (as_text(in.take(4)) != "ZLIB") throw_damaged();
    unpacked_size_ = __builtin_bswap64(in.read<u64>());
  } else if (gelf_getclass(file.elf()) == ELFCLASS32) {
    const auto packing = in.read<Elf32_Chdr>();
    kind = packing.ch_type;
    unpacked_size_ = packing.ch_size;
  } else {
    const auto packing = in.read<Elf64_Chdr>();
    kind = packing.ch_type;
    unpacked_size_ = packing.ch_size;
  }
  offset_ += start.size() - in.rest().size();
  is_zstd_ = kind == zstd_kind;
  if (!is_zstd_ && kind != ELFCOMPRESS_ZLIB)
    throw Malformed(fmt::format("is compressed by the unknown method {}", kind));
  if (offset_ > end_ || unpacked_size_ / best_ratio > header.sh_size) throw_damaged();
}

PackedSection::PackedSection(PackedSection&&) noexcept = default;
PackedSection::~PackedSection() = default;

void PackedSection::read(std::span<std::byte> block) {
  if (!decoder_) decoder_ = std::make_unique<Decoder>(is_zstd_, is_rationed_);
  Decoder& decoder = *decoder_;
  while (!block.empty()) {
    if (decoder.input.empty() && offset_ != end_) {
      const ssize_t size = ::pread(file_, decoder.buffer.data(),
                                   std::min<u64>(decoder.buffer.size(), end_ - offset_),
                                   static_cast<off_t>(offset_));
      if (size <= 0) throw_damaged();
      decoder.input = std::span(decoder.buffer).first(static_cast<std::size_t>(size));
      offset_ += decoder.input.size();
    }
    const std::size_t unread = decoder.input.size();
    const std::size_t written = decoder.decode(block);
    if (written == 0 && decoder.input.size() == unread) throw_damaged();
    block = block.subspan(written);
  }
}

}  // namespace addrtop

#pragma once

// The zip archives that torch.save, torch.jit.save and torch.export.save write.

#include <ATen/ATen.h>
#include <caffe2/serialize/inline_container.h>
#include <zlib.h>

#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace common {

inline constexpr std::string_view kZipMagic = "PK\x03\x04";

/// Throws a c10::Error for an archive that LibTorch cannot read.
class TorchZip {
 public:
  /// Why an archive that LibTorch can read is refused.
  using Refusal = std::range_error;

  /// `bytes` must outlive this object.
  explicit TorchZip(std::string_view bytes)
      : bytes_(bytes),
        zip_(std::make_shared<Adapter>(bytes)),
        allowance_(bytes.size() * kMaxInflation) {
    if (has("byteorder") && text("byteorder") != "little") {
      throw Refusal("it was saved on a big-endian machine");
    }
  }

  bool has(const std::string& name) { return zip_.hasRecord(name); }
  std::vector<std::string> names() { return zip_.getAllRecords(); }

  /// A record's bytes. Asked again, it gives the same tensor.
  const at::Tensor& record(const std::string& name) {
    if (!records_.contains(name)) {
      const std::size_t size = zip_.getRecordSize(name);
      if (size > allowance_) {
        throw Refusal(c10::str("it unpacks to more than ", kMaxInflation, " times its size"));
      }
      allowance_ -= size;
      const at::Tensor data = at::empty({static_cast<std::int64_t>(size)}, at::kByte);
      if (size > 0) {
        zip_.getRecord(name, data.data_ptr(), size);
        check(data, bytes_.substr(std::min(zip_.getRecordOffset(name) + size, bytes_.size())));
      }
      records_[name] = data;
    }
    return records_.at(name);
  }

  /// The same as text, which lasts as long as this object.
  std::string_view text(const std::string& name) {
    const at::Tensor& data = record(name);
    return {static_cast<const char*>(data.const_data_ptr()), data.nbytes()};
  }

 private:
  /// PyTorch does not compress tensors, but people zip its files again.
  static constexpr std::size_t kMaxInflation = 16;

  class Adapter : public caffe2::serialize::ReadAdapterInterface {
   public:
    explicit Adapter(std::string_view bytes) : bytes_(bytes) {}
    size_t size() const override { return bytes_.size(); }
    size_t read(uint64_t position, void* buffer, size_t count,
                const char* /*what*/) const override {
      return position > bytes_.size() ? 0
                                      : bytes_.copy(static_cast<char*>(buffer), count, position);
    }

   private:
    std::string_view bytes_;
  };

  /// LibTorch's reader ignores checksums. Its writer puts one right after each record, or a zero if
  /// it was told not to compute them.
  static void check(const at::Tensor& record, std::string_view after) {
    constexpr std::string_view kDescriptor = "PK\x07\x08";
    std::uint32_t saved = 0;
    if (after.starts_with(kDescriptor)) {
      after.copy(reinterpret_cast<char*>(&saved), sizeof saved, kDescriptor.size());
    }
    if (saved != 0 && saved != crc32_z(0, record.const_data_ptr<Bytef>(), record.nbytes())) {
      throw Refusal("it is damaged: a record does not match its checksum");
    }
  }

  std::string_view bytes_;
  caffe2::serialize::PyTorchStreamReader zip_;
  std::size_t allowance_;
  std::map<std::string, at::Tensor> records_;
};

}  // namespace common

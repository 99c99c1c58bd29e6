// NumPy's arrays, as .npy files and pickles both describe them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/pickle/pickle.h"
#include "formats/stored_array.h"

namespace ckptest::detail {

struct NumpyType {
  ElementType element = {};
  bool big_endian = false;
  std::string unsupported = {};  // As in StoredArray.
};

// Of a descriptor such as "<f4", in which the byte order is optional.
NumpyType ParseNumpyDescriptor(std::string_view descriptor);

// Throws ArtifactError, about tensor `name` of `where`, unless `data` is as long as it should be.
StoredArray NumpyArray(const NumpyType& type, Shape shape, bool fortran_order, Region data,
                       const Region& where, std::string_view name, const OpenOptions& options);

// An array of Python objects is not one: it is a list, which this gives.
bool IsPickledArray(pickle::Value value);
std::optional<pickle::Value> ItemsOfObjectArray(pickle::Value value);

// What a subclass saved beside the values, such as its attributes.
std::vector<pickle::Value> AttachmentsOfPickledArray(pickle::Value value);
pickle::Value DataOfPickledArray(pickle::Value value);
StoredArray ReadPickledArray(const pickle::Pickle& pickle, pickle::Value value,
                             std::string_view name, const OpenOptions& options);

// numpy.float64(0.25) and the like: its arguments are a dtype and the bytes.
bool IsPickledScalar(pickle::Value value);
bool IsPickledDType(pickle::Value value);
NumpyType PickledNumpyType(pickle::Value dtype);

}  // namespace ckptest::detail

# The CMake packages of these look for all that they were built with, and PyPI's Arrow has none.
file(GLOB pyarrow "${CMAKE_PREFIX_PATH}/lib/python3.??/site-packages/pyarrow")
list(TRANSFORM pyarrow APPEND /include OUTPUT_VARIABLE pyarrow_headers)
find_path(ARROW_INCLUDE_DIR parquet/arrow/reader.h HINTS ${pyarrow_headers} REQUIRED)
find_library(ARROW_LIBRARY NAMES arrow libarrow.so.2400 HINTS ${pyarrow} REQUIRED)
find_library(PARQUET_LIBRARY NAMES parquet libparquet.so.2400 HINTS ${pyarrow} REQUIRED)
find_path(HDF5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial REQUIRED)
find_library(HDF5_LIBRARY NAMES hdf5 hdf5_serial REQUIRED)
find_package(LibArchive 3.6 REQUIRED)

add_library(data_libraries INTERFACE)
target_include_directories(data_libraries SYSTEM INTERFACE "${ARROW_INCLUDE_DIR}" "${HDF5_INCLUDE_DIR}")
target_link_libraries(data_libraries INTERFACE
  LibArchive::LibArchive "${ARROW_LIBRARY}" "${HDF5_LIBRARY}" "${PARQUET_LIBRARY}")

trainer_add_plugin(data
  concat.cpp input_file.cpp plugin.cpp run_shuffle.cpp split.cpp transformed.cpp
  arrays/array.cpp arrays/arrays.cpp arrays/hdf5.cpp arrays/layout.cpp arrays/npz.cpp
  shards/fields.cpp shards/shard_list.cpp shards/shards.cpp shards/tar_index.cpp
  table/csv_layout.cpp table/encoding.cpp table/fit.cpp table/number_text.cpp table/read_table.cpp
  table/row_encoder.cpp table/table.cpp table/table_file.cpp)
target_link_libraries(data_plugin PRIVATE Crc32c::crc32c data_libraries nlohmann_json::nlohmann_json)
compile_in_batches(data_plugin 20)

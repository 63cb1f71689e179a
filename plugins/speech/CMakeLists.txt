# Neither library installs a CMake package in every distribution.
find_path(SNDFILE_INCLUDE_DIR sndfile.h REQUIRED)
find_library(SNDFILE_LIBRARY sndfile REQUIRED)
find_path(SOXR_INCLUDE_DIR soxr.h REQUIRED)
find_library(SOXR_LIBRARY soxr REQUIRED)

# The worker goes into the library, so that the plugin stays one file.
file(READ pesq_worker.py PESQ_WORKER)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pesq_worker.py)
file(CONFIGURE OUTPUT pesq_worker.inc CONTENT "R\"py(@PESQ_WORKER@)py\"\n" @ONLY)

trainer_add_plugin(speech
  audio_file.cpp clip.cpp clip_list.cpp decode_audio.cpp enhance.cpp fast_fullsubnet.cpp fullband.cpp
  fullsubnet.cpp length_check.cpp mask_stream.cpp mask_trainer.cpp mixtures.cpp norms.cpp pairs.cpp pesq.cpp
  plugin.cpp resampler.cpp scoreboard.cpp sequence_model.cpp si_snr_loss.cpp signal_scores.cpp spectrum.cpp
  speech_set.cpp stft_stream.cpp)
target_include_directories(speech_plugin SYSTEM PRIVATE
  "${SNDFILE_INCLUDE_DIR}" "${SOXR_INCLUDE_DIR}" "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(speech_plugin PRIVATE
  Crc32c::crc32c "${SNDFILE_LIBRARY}" "${SOXR_LIBRARY}" Threads::Threads)
compile_in_batches(speech_plugin 24)

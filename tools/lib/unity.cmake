# Most of a compile goes into reading headers and instantiating templates that the file beside it
# needs too. So the files of a folder are compiled several at a time, as a "unity build".
# Two files of one target must therefore not use the same name, even in an anonymous namespace.
option(TRAINER_UNITY_BUILD "Compile the files of a folder several at a time" ON)

# compile_in_batches(TARGET SIZE) splits each folder of TARGET evenly into batches of at most SIZE
# files. Larger batches shorten a first build, and lengthen the build after an edit.
function(compile_in_batches target size)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${TRAINER_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  set(folders "")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER "${target}/${folder}" folder)
    list(APPEND folders ${folder})
    list(APPEND files_in_${folder} "${source}")
  endforeach()
  list(REMOVE_DUPLICATES folders)

  foreach(folder IN LISTS folders)
    list(LENGTH files_in_${folder} count)
    math(EXPR batches "(${count} + ${size} - 1) / ${size}")
    set(index 0)
    foreach(source IN LISTS files_in_${folder})
      math(EXPR batch "${index} * ${batches} / ${count}")
      set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder}_${batch})
      math(EXPR index "${index} + 1")
    endforeach()
  endforeach()
endfunction()

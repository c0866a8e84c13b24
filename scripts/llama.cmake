# Shortens llama-cpp-python's build of llama.cpp. CMake reads this as CMAKE_PROJECT_llama.cpp_INCLUDE.
#
# The kernels (ggml-cpu, the quantizers and any GPU back end) are compiled as upstream has them.
# The rest is mostly the standard library's templates, over and over, so its files are compiled in
# a few large groups; and what runs once a load, or never, is not optimised.
# The groups follow the pinned release: two files that define the same static name must stay apart.

# llama-cpp-python forces this on in the cache, but loads none of it. A plain variable wins.
set(LLAMA_BUILD_COMMON OFF)
set(LLAMA_ALL_WARNINGS OFF)
set(MTMD_VIDEO OFF CACHE BOOL "")

# Replaces those of the target's sources that match the pattern by one file that includes them.
function(oam_compile_together target group optimisation pattern)
    get_target_property(folder ${target} SOURCE_DIR)
    get_target_property(others ${target} SOURCES)
    set(members ${others})
    list(FILTER members INCLUDE REGEX "(^|/)(${pattern})\\.cpp$")
    if(NOT members)
        message(FATAL_ERROR "oam: no source of ${target} matches ${pattern}")
    endif()
    list(REMOVE_ITEM others ${members})

    set(text "")
    foreach(member IN LISTS members)
        cmake_path(ABSOLUTE_PATH member BASE_DIRECTORY "${folder}")
        string(APPEND text "#include \"${member}\"\n")
    endforeach()
    set(file "${CMAKE_BINARY_DIR}/oam/${target}-${group}.cxx")
    file(WRITE "${file}" "${text}")
    set_source_files_properties("${file}" TARGET_DIRECTORY ${target}
        PROPERTIES COMPILE_OPTIONS ${optimisation})
    set_target_properties(${target} PROPERTIES SOURCES "${others};${file}" UNITY_BUILD OFF)
endfunction()

# A source joins the first group that matches it. Optimised groups come first, since the linker
# keeps the first copy of a template that it meets.
function(oam_regroup)
    oam_compile_together(ggml-base running -O2 "ggml|ggml-backend|ggml-threading|gguf")
    oam_compile_together(ggml-base rest -O0 "[^/]+")

    oam_compile_together(llama passes -O2 "llama-(batch|context|graph|hparams|io|kv-cache|kv-cache-iswa)")
    oam_compile_together(llama words -O2 "llama-vocab|llama-impl|unicode")
    oam_compile_together(llama memories -O1 "llama-(kv-cache-.+|memory.*|moe-cache)")
    oam_compile_together(llama models-a -O0 "models/[a-f][^/]*")
    oam_compile_together(llama models-g -O0 "models/[g-l][^/]*")
    oam_compile_together(llama models-m -O0 "models/[^/]+")
    oam_compile_together(llama rest -O0 "[^/]+")

    if(TARGET mtmd)
        oam_compile_together(mtmd pixels -O2 "mtmd-image")
        oam_compile_together(mtmd helpers -O0 "mtmd-helper[^/]*")
        oam_compile_together(mtmd models -O0 "models/[^/]+")
        oam_compile_together(mtmd rest -O0 "[^/]+")
    endif()
endfunction()

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL oam_regroup)

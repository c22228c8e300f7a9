# Installs Dunlin into the wheel, which can hold no symbolic link and keeps its programs in a folder apart.
cmake_policy(VERSION 3.18)
set(prefix "@SKBUILD_DATA_DIR@")
execute_process(COMMAND ${CMAKE_COMMAND} --install "@DUNLIN_BUILD@" --prefix ${prefix} --strip RESULT_VARIABLE status)
if(status)
    message(FATAL_ERROR "Dunlin could not be installed into the wheel.")
endif()

# A wheel may need no library beyond libc's.
file(REMOVE ${prefix}/lib/dunlin/libdunlin-ucx.so ${prefix}/lib/dunlin/libdunlin-ofi.so)

file(GLOB_RECURSE files RELATIVE ${prefix} ${prefix}/*)
foreach(file ${files})
    if(NOT IS_SYMLINK ${prefix}/${file})
        continue()
    endif()
    get_filename_component(original ${prefix}/${file} REALPATH)
    file(REMOVE ${prefix}/${file})
    if(file MATCHES "^lib/[^/]*\\.so$")
        get_filename_component(name ${original} NAME)
        file(WRITE ${prefix}/${file} "/* GNU ld script */\nINPUT(${name})\n")
    elseif(NOT file MATCHES "\\.so$") # nothing is linked against a drop-in library
        configure_file(${original} ${prefix}/${file} COPYONLY)
    endif()
endforeach()

file(COPY ${prefix}/bin/ DESTINATION "@SKBUILD_SCRIPTS_DIR@")
file(REMOVE_RECURSE ${prefix}/bin)

# A toolchain file: builds with this machine's compilers against the headers and the C library in CMAKE_SYSROOT.

# Without this, gcc takes the start-up files and libc from beside its own installation.
set(CMAKE_C_FLAGS_INIT "-B${CMAKE_SYSROOT}/usr/lib64")

# hwloc, UCX and libfabric are loaded at run time, and are left out where their headers are not found. This machine's
# are offered through links, since its whole include folder would bring in its C library's newer headers too.
execute_process(COMMAND cc -print-multiarch OUTPUT_VARIABLE multiarch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
foreach(folder include include/${multiarch})
    set(links ${CMAKE_BINARY_DIR}/host/${folder})
    file(MAKE_DIRECTORY ${links})
    foreach(name hwloc.h hwloc rdma ucm ucp ucs uct)
        if(EXISTS /usr/${folder}/${name})
            file(CREATE_LINK /usr/${folder}/${name} ${links}/${name} SYMBOLIC)
        endif()
    endforeach()
    list(APPEND CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${links})
endforeach()
list(REMOVE_DUPLICATES CMAKE_C_STANDARD_INCLUDE_DIRECTORIES)

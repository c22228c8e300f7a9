file(GLOB base_sources CONFIGURE_DEPENDS os/*.c base/*.c wire/*.c)
file(GLOB fortran_sources CONFIGURE_DEPENDS fortran/*.c)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS *.c)
list(REMOVE_ITEM core_sources ${base_sources} ${fortran_sources})
list(FILTER core_sources EXCLUDE REGEX "/(transport/[a-z]+/module|abi/legacy)/[^/]*$")
list(FILTER fortran_sources EXCLUDE REGEX sentinels)
list(APPEND fortran_sources os/loaded_library.c)

# A thread that calls MPI may have only 32 KiB of stack. A frame has room for one path or page, and a fixed size.
if(NOT DUNLIN_SANITIZE) # a sanitizer pads frames
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wframe-larger-than=5120;-Wvla;-Walloca>")
endif()

# The GPU kernels are text in each library.
set(ptx ${CMAKE_CURRENT_SOURCE_DIR}/datatype/gpu_kernels.ptx)
set_source_files_properties(datatype/gpu_launch.c PROPERTIES OBJECT_DEPENDS ${ptx}
    COMPILE_DEFINITIONS GPU_KERNELS_PTX="${ptx}")

# See os/loaded_library.h. It has no code, so it needs no other library.
file(CONFIGURE OUTPUT marker.c CONTENT "extern int marker;\n")
add_library(marker MODULE ${CMAKE_CURRENT_BINARY_DIR}/marker.c)
set_target_properties(marker PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dunlin)
target_link_options(marker PRIVATE LINKER:--as-needed)
install(TARGETS marker LIBRARY DESTINATION lib/dunlin)

# What Dunlin's own code is compiled with for an ABI.
function(add_headers target abi)
    add_library(${target} INTERFACE)
    target_include_directories(${target} INTERFACE . ${generated_${abi}})
    string(TOUPPER ${abi} upper)
    target_compile_definitions(${target} INTERFACE DUNLIN_VERSION="${PROJECT_VERSION}" ABI_IS_${upper})
    target_compile_options(${target} INTERFACE $<$<COMPILE_LANGUAGE:C>:-pthread>)
    target_link_libraries(${target} INTERFACE -pthread)
endfunction()

# Makes FOLDER/libNAME.so.VERSION from the remaining arguments. It finds the libraries beside it.
function(add_mpi_library target folder name version)
    add_library(${target} SHARED ${ARGN})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version} LINKER_LANGUAGE C
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
    target_link_options(${target} PRIVATE LINKER:-O1)
    if(NOT DUNLIN_SANITIZE) # a sanitizer's runtime is in the program
        target_link_options(${target} PRIVATE LINKER:-z,defs)
    endif()
    add_dependencies(${target} marker)
    install(TARGETS ${target} LIBRARY DESTINATION ${folder})
endfunction()

function(depend_on_neighbor target neighbor)
    target_link_libraries(${target} PUBLIC ${neighbor})
    target_link_options(${target} PRIVATE LINKER:--no-as-needed)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
endfunction()

# The standard ABI. The tools share its three lowest layers.
add_headers(dunlin_headers standard)
add_library(dunlin_base STATIC ${base_sources})
set_target_properties(dunlin_base PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(dunlin_base PUBLIC dunlin_headers)

add_mpi_library(mpi_abi lib mpi_abi 1 ${core_sources} ${bindings_standard})
target_include_directories(mpi_abi INTERFACE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(mpi_abi PRIVATE dunlin_base ${CMAKE_DL_LIBS})

# Everything but the bindings is hidden and nothing calls a binding, so no call within the library goes through
# the PLT, and the loader looks up libc's functions alone.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(mpi_abi PROPERTIES LINK_DEPENDS ${exports})
target_link_options(mpi_abi PRIVATE LINKER:--version-script=${exports})

include(fortran/sentinels.cmake)

# The Fortran libraries are C, and need no Fortran compiler; only the modules do. The generated glue does little
# but pass arguments on, and is long, so it is not worth optimising hard.
function(add_fortran_library target abi folder name version c_library headers)
    add_mpi_library(${target} ${folder} ${name} ${version} ${fortran_sources} ${generated_${abi}}/fortran/glue.c)
    set_source_files_properties(${generated_${abi}}/fortran/glue.c PROPERTIES COMPILE_OPTIONS -Og)
    target_link_libraries(${target} PRIVATE ${headers} ${CMAKE_DL_LIBS})
    depend_on_neighbor(${target} ${c_library})
    add_sentinels_module(${target} ${abi} ${folder} ${headers})
    if(DUNLIN_FORTRAN AND CMAKE_Fortran_COMPILER_ID STREQUAL GNU)
        target_sources(${target} PRIVATE ${generated_${abi}}/fortran/mpi.f90)
        set_target_properties(${target} PROPERTIES Fortran_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/${include_${abi}})
        foreach(module mpi mpi_ext mpi_f08 mpi_f08_ext mpi_types)
            install(FILES ${PROJECT_BINARY_DIR}/${include_${abi}}/${module}.mod DESTINATION ${include_${abi}})
        endforeach()
    endif()
endfunction()

# The modules' code calls nothing of gfortran's runtime, and C programs load these libraries too.
set(CMAKE_Fortran_IMPLICIT_LINK_LIBRARIES "")

if(DUNLIN_FORTRAN)
    add_fortran_library(mpifort_abi standard lib mpifort_abi 1 mpi_abi dunlin_headers)
    target_sources(mpifort_abi PRIVATE fortran/sentinels.c)
endif()

if(DUNLIN_UCX)
    include(transport/ucx/module/module.cmake)
endif()
if(DUNLIN_OFI)
    include(transport/ofi/module/module.cmake)
endif()
if(DUNLIN_DROP_INS)
    include(abi/legacy/drop-ins.cmake)
endif()

# The wheel: Dunlin's ordinary install, laid over a Python environment. pyproject.toml points here.
cmake_minimum_required(VERSION 3.18)
project(DunlinWheel LANGUAGES C)

set(DUNLIN_BUILD ${PROJECT_BINARY_DIR}/dunlin CACHE PATH "Dunlin's build folder; what it already holds is reused")
if(NOT EXISTS ${DUNLIN_BUILD}/CMakeCache.txt)
    execute_process(COMMAND ${CMAKE_COMMAND} -S ${PROJECT_SOURCE_DIR}/.. -B ${DUNLIN_BUILD} -G ${CMAKE_GENERATOR}
        -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DPython3_EXECUTABLE=${Python_EXECUTABLE}
        RESULT_VARIABLE status)
    if(status)
        message(FATAL_ERROR "Dunlin could not be configured.")
    endif()
endif()

set(mpich_library ${DUNLIN_BUILD}/lib/dunlin/mpich/libmpi.so.12)
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
add_custom_target(product COMMAND ${CMAKE_COMMAND} --build ${DUNLIN_BUILD} --target product --parallel ${cores}
    USES_TERMINAL)

# mpi4py's wheels try the environment's lib/libmpi.so first, and know only MPICH's and Open MPI's ABIs. This empty
# library brings in the one with MPICH's. DT_RPATH keeps an MPICH on LD_LIBRARY_PATH from taking its place.
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
add_library(mpi SHARED ${PROJECT_BINARY_DIR}/empty.c)
add_dependencies(mpi product)
target_link_options(mpi PRIVATE LINKER:--no-as-needed,--disable-new-dtags ${mpich_library})
set_target_properties(mpi PROPERTIES INSTALL_RPATH $ORIGIN/dunlin/mpich BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS mpi LIBRARY DESTINATION ${SKBUILD_DATA_DIR}/lib)

install(FILES dunlin_mpi.pth DESTINATION .)
configure_file(install.cmake install.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/install.cmake)

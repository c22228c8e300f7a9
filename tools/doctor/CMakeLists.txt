# The MPI program that `dunlin doctor` runs.
add_executable(doctor doctor.c fabric.c gpu.c host.c links.c report.c software.c trials.c
    ${PROJECT_SOURCE_DIR}/src/memory/cuda_probe.c)
set_target_properties(doctor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dunlin
    INSTALL_RPATH $ORIGIN/.. BUILD_WITH_INSTALL_RPATH ON)
target_link_libraries(doctor PRIVATE mpi_abi dunlin_base ${CMAKE_DL_LIBS})
target_include_directories(doctor PRIVATE ..)
add_dependencies(dunlin doctor)
install(TARGETS doctor DESTINATION lib/dunlin)

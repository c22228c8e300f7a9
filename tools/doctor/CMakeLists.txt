# The MPI program that `dunlin doctor` runs.
add_executable(doctor doctor.c gpu.c host.c software.c ${PROJECT_SOURCE_DIR}/src/memory/cuda_probe.c
    ${PROJECT_SOURCE_DIR}/src/transport/ucx/devices.c ${PROJECT_SOURCE_DIR}/src/transport/ucx/ucx.c
    ${PROJECT_SOURCE_DIR}/src/transport/fabric/library.c ${PROJECT_SOURCE_DIR}/src/transport/fabric/rdma_ports.c
    ${PROJECT_SOURCE_DIR}/src/node/nearest_device.c)
set_target_properties(doctor PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dunlin
    INSTALL_RPATH $ORIGIN/.. BUILD_WITH_INSTALL_RPATH ON)
target_link_libraries(doctor PRIVATE mpi_abi dunlin_base ${CMAKE_DL_LIBS})
target_include_directories(doctor PRIVATE ..)
add_dependencies(dunlin doctor)
install(TARGETS doctor DESTINATION lib/dunlin)

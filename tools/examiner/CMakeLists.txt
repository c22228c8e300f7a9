# The MPI program that `dunlin doctor` runs.
add_executable(examiner examiner.c host.c software.c
    ${PROJECT_SOURCE_DIR}/src/boot/cpus.c ${PROJECT_SOURCE_DIR}/src/transport/tcp/interfaces.c
    ${PROJECT_SOURCE_DIR}/src/transport/ucx/devices.c ${PROJECT_SOURCE_DIR}/src/transport/ucx/load.c)
set_target_properties(examiner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dunlin
    INSTALL_RPATH $ORIGIN/.. BUILD_WITH_INSTALL_RPATH ON)
target_link_libraries(examiner PRIVATE mpi_abi dunlin_base ${CMAKE_DL_LIBS})
add_dependencies(dunlin examiner)
install(TARGETS examiner DESTINATION lib/dunlin)

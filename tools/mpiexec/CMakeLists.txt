file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
set(boot ${PROJECT_SOURCE_DIR}/src/boot)
set(tcp ${PROJECT_SOURCE_DIR}/src/transport/tcp)
add_executable(mpiexec ${sources} ${boot}/board.c ${boot}/codec.c ${boot}/cpus.c ${boot}/share.c ${boot}/soft.c
    ${tcp}/interfaces.c ${tcp}/siphash.c)
target_link_libraries(mpiexec PRIVATE dunlin_base dunlin_supply ${CMAKE_DL_LIBS})

set(mpirun ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mpirun)
add_custom_command(TARGET mpiexec POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink mpiexec ${mpirun})
install(TARGETS mpiexec RUNTIME DESTINATION bin)
install(FILES ${mpirun} DESTINATION bin)

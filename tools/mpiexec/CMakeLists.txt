file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(mpiexec ${sources})
target_link_libraries(mpiexec PRIVATE dunlin_base dunlin_abi_loader ${CMAKE_DL_LIBS})

set(mpirun ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mpirun)
add_custom_command(TARGET mpiexec POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink mpiexec ${mpirun})
install(TARGETS mpiexec RUNTIME DESTINATION bin)
install(FILES ${mpirun} DESTINATION bin)

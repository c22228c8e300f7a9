# The remaining arguments are other names for it.
function(add_wrapper program language variable compiler)
    if(DUNLIN_SANITIZE)
        set(compiler "${CMAKE_C_COMPILER} -fsanitize=${DUNLIN_SANITIZE}")
    endif()
    add_executable(${program} mpicc/mpicc.c)
    target_compile_definitions(${program} PRIVATE
        PROGRAM="${program}" LANGUAGE="${language}" VARIABLE="${variable}" COMPILER="${compiler}")
    target_link_libraries(${program} PRIVATE dunlin_headers)
    add_dependencies(product ${program})
    install(TARGETS ${program} DESTINATION bin)
    foreach(name ${ARGN})
        file(CREATE_LINK ${program} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} SYMBOLIC)
        install(FILES ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} DESTINATION bin)
    endforeach()
endfunction()

# All that an install holds.
get_directory_property(libraries DIRECTORY ../src BUILDSYSTEM_TARGETS)
list(FILTER libraries EXCLUDE REGEX headers)
add_custom_target(product DEPENDS ${libraries} dunlin)

file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
add_wrapper(mpicc C CC cc)
add_wrapper(mpicxx C++ CXX c++ mpic++ mpiCC)
if(TARGET mpifort_abi)
    add_wrapper(mpifort Fortran FC gfortran mpif90 mpif77)
    target_compile_definitions(mpifort PRIVATE IS_FORTRAN)
endif()

add_subdirectory(abi_loader)

file(GLOB dunlin_sources CONFIGURE_DEPENDS dunlin/*.c)
add_executable(dunlin ${dunlin_sources})
target_link_libraries(dunlin PRIVATE dunlin_base dunlin_abi_loader)
install(TARGETS dunlin DESTINATION bin)
add_subdirectory(doctor)

add_subdirectory(mpiexec)
add_dependencies(product mpiexec)

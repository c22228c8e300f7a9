add_library(dunlin_abi_loader STATIC abi_loader.c)
target_include_directories(dunlin_abi_loader PUBLIC ..)
target_link_libraries(dunlin_abi_loader PUBLIC dunlin_headers)

# The auditors need the drop-in libraries. A sanitized build has none, since its runtime must be the first library.
if(NOT DUNLIN_DROP_INS)
    return()
endif()

# Programs that another MPI built for the standard ABI get the library through a folder that holds nothing else.
set(standard ${PROJECT_BINARY_DIR}/lib/dunlin/standard)
file(MAKE_DIRECTORY ${standard})
file(CREATE_LINK ../../libmpi_abi.so.1 ${standard}/libmpi_abi.so.1 SYMBOLIC)
install(FILES ${standard}/libmpi_abi.so.1 DESTINATION lib/dunlin/standard)

function(add_auditor folder)
    add_library(${folder}_redirect MODULE ${ARGN})
    set_target_properties(${folder}_redirect PROPERTIES OUTPUT_NAME redirect PREFIX ""
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dunlin/${folder})
    target_include_directories(${folder}_redirect PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
    install(TARGETS ${folder}_redirect LIBRARY DESTINATION lib/dunlin/${folder})
    add_dependencies(dunlin_abi_loader ${folder}_redirect)
endfunction()

foreach(abi standard mpich openmpi)
    add_auditor(${abi} redirect.c)
    target_link_libraries(${abi}_redirect PRIVATE ${CMAKE_DL_LIBS})
endforeach()

# The automatic folder has only the names that are certainly Open MPI's, which libmpi.so is not.
add_auditor(auto auto_redirect.c restart.c)
set(auto ${PROJECT_BINARY_DIR}/lib/dunlin/auto)
file(MAKE_DIRECTORY ${auto})
foreach(name mpi mpi_cxx mpi_mpifh mpi_usempi_ignore_tkr mpi_usempif08)
    file(CREATE_LINK ../openmpi/lib${name}.so.40 ${auto}/lib${name}.so.40 SYMBOLIC)
    install(FILES ${auto}/lib${name}.so.40 DESTINATION lib/dunlin/auto)
endforeach()

add_library(dunlin_supply STATIC supply.c)
target_include_directories(dunlin_supply PUBLIC ..)
target_link_libraries(dunlin_supply PUBLIC dunlin_headers)

# Without them, and under a sanitizer, whose runtime must be the first library, nothing is supplied.
if(NOT DUNLIN_DROP_INS)
    return()
endif()

# Programs that another MPI built for the standard ABI get the library through a folder that holds nothing else.
set(standard ${PROJECT_BINARY_DIR}/lib/dunlin/standard)
file(MAKE_DIRECTORY ${standard})
file(CREATE_LINK ../../libmpi_abi.so.1 ${standard}/libmpi_abi.so.1 SYMBOLIC)
install(FILES ${standard}/libmpi_abi.so.1 DESTINATION lib/dunlin/standard)

foreach(abi standard mpich openmpi)
    add_library(${abi}_redirect MODULE redirect.c)
    set_target_properties(${abi}_redirect PROPERTIES OUTPUT_NAME redirect PREFIX ""
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dunlin/${abi})
    target_link_libraries(${abi}_redirect PRIVATE ${CMAKE_DL_LIBS})
    install(TARGETS ${abi}_redirect LIBRARY DESTINATION lib/dunlin/${abi})
    add_dependencies(dunlin_supply ${abi}_redirect)
endforeach()

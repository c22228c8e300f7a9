# Gives a Fortran library its sentinels.so (common_blocks.c). The library stays loaded, since that module hands out its
# addresses, and the C library holds its callbacks.
function(add_sentinels_module library abi folder headers)
    set(home lib/dunlin/${abi})
    add_library(${abi}_sentinels MODULE fortran/global_sentinels.c)
    set_target_properties(${abi}_sentinels PROPERTIES OUTPUT_NAME sentinels PREFIX ""
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${home})
    target_link_libraries(${abi}_sentinels PRIVATE ${headers})
    install(TARGETS ${abi}_sentinels LIBRARY DESTINATION ${home})

    # The path goes through lib/dunlin, so it is also valid from a link to the library in a neighbouring folder.
    file(RELATIVE_PATH relative /${folder} /lib/dunlin)
    target_compile_definitions(${library} PRIVATE SENTINELS_MODULE="${relative}/${abi}/sentinels.so")
    target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
    target_link_options(${library} PRIVATE LINKER:-z,nodelete)
    add_dependencies(${library} ${abi}_sentinels)
endfunction()

# The module that calls UCX, where its headers are found. UCX_ROOT may say where.
find_path(UCX_INCLUDE ucp/api/ucp.h HINTS ${UCX_ROOT}/include)
find_library(UCX_UCP ucp HINTS ${UCX_ROOT}/lib)
find_library(UCX_UCS ucs HINTS ${UCX_ROOT}/lib)
if(UCX_INCLUDE AND UCX_UCP AND UCX_UCS)
    add_library(dunlin-ucx MODULE transport/ucx/module/module.c)
    set_target_properties(dunlin-ucx PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/dunlin
        INSTALL_RPATH_USE_LINK_PATH ON)
    target_include_directories(dunlin-ucx PRIVATE .)
    target_include_directories(dunlin-ucx SYSTEM PRIVATE ${UCX_INCLUDE})
    target_link_libraries(dunlin-ucx PRIVATE ${UCX_UCP} ${UCX_UCS})
    add_dependencies(mpi_abi dunlin-ucx)
    install(TARGETS dunlin-ucx LIBRARY DESTINATION lib/dunlin)
endif()

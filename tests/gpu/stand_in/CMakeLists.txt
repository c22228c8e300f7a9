# A stand-in for NVIDIA's driver. Only the tests find it, and it is never installed.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gpu-stand-in SHARED ${sources})
set_target_properties(gpu-stand-in PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/gpu-stand-in)
target_include_directories(gpu-stand-in PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(gpu-stand-in PRIVATE -ffp-contract=off)
target_link_libraries(gpu-stand-in PRIVATE m -pthread ${CMAKE_DL_LIBS})

# The files, wildcards allowed, that follow "sources:" in a program's opening comment.
function(listed_sources program result)
    file(STRINGS ${program} lines REGEX "^ \\* sources: ")
    string(REGEX MATCHALL "[^ ;]+\\.c" patterns "${lines}")
    set(sources)
    if(patterns)
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${program})
        list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
        file(GLOB sources CONFIGURE_DEPENDS ${patterns})
    endif()
    set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Each tests/AREA/NAME.c becomes the program tests/AREA/NAME of the build folder. One that lists sources
# is built with those and src/base instead of the library.
file(GLOB programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.c)
list(FILTER programs EXCLUDE REGEX "^fuzz/|\\.preload\\.c$")
add_custom_target(threaded_tests)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
foreach(program ${programs})
    get_filename_component(area ${program} DIRECTORY)
    get_filename_component(name ${program} NAME_WE)
    listed_sources(${program} sources)
    add_executable(${area}_${name} ${program} ${sources})
    set_target_properties(${area}_${name} PROPERTIES
        OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${area})
    if(emulator)
        set_target_properties(${area}_${name} PROPERTIES SUFFIX .emulated)
        configure_file(support/emulated.sh.in ${area}/${name} @ONLY)
    endif()
    target_include_directories(${area}_${name} PRIVATE support ${PROJECT_BINARY_DIR}/include ../tools)
    # Tests compile much faster this way, and their speed is the library's.
    target_compile_options(${area}_${name} PRIVATE -O1)
    file(STRINGS ${program} internals REGEX "^ \\* internals: ")
    if(internals)
        target_sources(${area}_${name} PRIVATE $<TARGET_OBJECTS:mpi_abi>)
    endif()
    if(sources OR internals)
        target_link_libraries(${area}_${name} PRIVATE dunlin_base ${CMAKE_DL_LIBS})
    else()
        target_link_libraries(${area}_${name} PRIVATE mpi_abi m -pthread)
    endif()
    if(area STREQUAL gpu)
        target_link_libraries(${area}_${name} PRIVATE ${CMAKE_DL_LIBS})
        add_dependencies(${area}_${name} gpu-stand-in)
    endif()
    file(STRINGS ${program} threaded REGEX MPI_THREAD_MULTIPLE)
    if(threaded)
        add_dependencies(threaded_tests ${area}_${name})
    endif()
endforeach()

# Each tests/AREA/NAME.preload.c becomes tests/AREA/NAME.so, for LD_PRELOAD.
file(GLOB preloads CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.preload.c)
foreach(preload ${preloads})
    get_filename_component(area ${preload} DIRECTORY)
    get_filename_component(name ${preload} NAME_WE)
    add_library(${area}_${name} MODULE ${preload})
    set_target_properties(${area}_${name} PROPERTIES
        PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${area})
    target_link_libraries(${area}_${name} PRIVATE ${CMAKE_DL_LIBS} -pthread)
endforeach()

# Its vfork needs a tail call, whatever the build's flags are.
target_compile_options(exhaustion_shortage PRIVATE -O2)

# These are built with mpicc, as a user would. The target tells the lint how to read them.
file(GLOB samples CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/*.c ${PROJECT_SOURCE_DIR}/bench/*.c)
add_library(samples OBJECT EXCLUDE_FROM_ALL ${samples})
target_link_libraries(samples PRIVATE mpi_abi)

add_subdirectory(fuzz)
add_subdirectory(gpu/stand_in)

# What an install holds besides programs, libraries and headers. The build folder gets it too.

# Fills in a file's @VARIABLES@. The remaining arguments are other names for the result.
function(add_data source folder name)
    set(built ${PROJECT_BINARY_DIR}/${folder})
    configure_file(${source} ${built}/${name} @ONLY)
    install(FILES ${built}/${name} DESTINATION ${folder})
    foreach(link ${ARGN})
        file(CREATE_LINK ${name} ${built}/${link} SYMBOLIC)
        install(FILES ${built}/${link} DESTINATION ${folder})
    endforeach()
endfunction()

set(wrapper_pages mpicxx.1 mpic++.1 mpiCC.1)
set(libraries -lmpi_abi)
add_data(dunlin.pc lib/pkgconfig dunlin.pc mpi.pc mpi-c.pc mpi-cxx.pc)
if(TARGET mpifort)
    list(APPEND wrapper_pages mpifort.1 mpif90.1 mpif77.1)
    set(libraries "-lmpifort_abi -lmpi_abi")
    set(compile_options [[ -specs=${libdir}/dunlin/gfortran.specs]])
    add_data(gfortran.specs lib/dunlin gfortran.specs)
    add_data(dunlin.pc lib/pkgconfig dunlin-fort.pc mpi-fort.pc)
endif()

# The page's list of options comes from the tables that mpiexec itself reads.
set(options_folder ${PROJECT_SOURCE_DIR}/tools/mpiexec/cli)
file(GLOB options_files CONFIGURE_DEPENDS ${options_folder}/*options.c)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${options_files} man/options.py)
execute_process(COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/man/options.py ${options_folder}
    OUTPUT_VARIABLE mpiexec_options OUTPUT_STRIP_TRAILING_WHITESPACE)

add_data(man/mpicc.1 share/man/man1 mpicc.1 ${wrapper_pages})
add_data(man/mpiexec.1 share/man/man1 mpiexec.1 mpirun.1)
add_data(man/dunlin.1 share/man/man1 dunlin.1)
add_data(completion.bash share/bash-completion/completions dunlin mpiexec mpirun)
add_data(completion.zsh share/zsh/site-functions _dunlin)
add_data(modulefile share/modulefiles/dunlin ${PROJECT_VERSION})

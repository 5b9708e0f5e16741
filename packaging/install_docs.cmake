# Installs the manual of ${source_dir} in ${doc_dir}. A file of the tree that a page links to comes
# along, under source/, and the link follows it.
file(GLOB files ${source_dir}/docs/*)
file(INSTALL ${files} DESTINATION ${doc_dir})

list(FILTER files INCLUDE REGEX "\\.md$")
foreach(page ${files})
  file(READ ${page} text)
  string(REGEX MATCHALL "\\(\\.\\./[^)#]+" links "${text}")
  foreach(link ${links})
    string(REPLACE "(../" "" path ${link})
    cmake_path(GET path PARENT_PATH folder)
    file(INSTALL ${source_dir}/${path} DESTINATION ${doc_dir}/source/${folder})
  endforeach()

  string(REPLACE "](../" "](source/" text "${text}")
  cmake_path(GET page FILENAME name)
  file(WRITE $ENV{DESTDIR}${doc_dir}/${name} "${text}")
endforeach()

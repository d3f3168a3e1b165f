find_package(JPEG REQUIRED)
find_package(ZLIB REQUIRED)
octavo_test(data octavo_data JPEG::JPEG ZLIB::ZLIB ${WEBP_LIBRARY})

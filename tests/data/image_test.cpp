#include <cstdio>
#include <cstdlib>

#include <jpeglib.h>
#include <webp/encode.h>
#include <zlib.h>

#include "fixtures.h"

namespace octavo::data {
namespace {

using namespace std::string_literals;

std::string big_endian(uint64_t value) {
  const std::string bytes = packed({{value, 4}});
  return {bytes.rbegin(), bytes.rend()};
}

std::string png_chunk(const std::string& kind, const std::string& body) {
  const std::string both = kind + body;
  return big_endian(body.size()) + both +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(both.data()), both.size()));
}

// `rows` each begin with their filter byte.
std::string png_file(uint64_t height, uint64_t width, int depth, int colour, const std::string& rows,
                     const std::string& chunks = "") {
  uLongf size = compressBound(rows.size());
  std::string deflated(size, '\0');
  compress(reinterpret_cast<Bytef*>(deflated.data()), &size, reinterpret_cast<const Bytef*>(rows.data()),
           rows.size());
  const std::string header =
      big_endian(width) + big_endian(height) + packed({{depth, 1}, {colour, 1}, {0, 3}});
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + chunks +
         png_chunk("IDAT", deflated.substr(0, size)) + png_chunk("IEND", "");
}

std::string jpeg_file(const Image& image, J_COLOR_SPACE space, bool progressive = false) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&info);
  unsigned char* data = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &data, &size);
  info.image_height = image.height();
  info.image_width = image.width();
  info.input_components = image.channels();
  info.in_color_space = space;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 100, TRUE);
  if (progressive) jpeg_simple_progression(&info);
  jpeg_start_compress(&info, TRUE);
  for (int64_t y = 0; y < image.height(); ++y) {
    JSAMPROW row = image.pixels.slice(y, y + 1).values<uint8_t>().data();
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(data, data + size);
  std::free(data);
  return file;
}

std::string webp_file(const Image& image) {
  uint8_t* data = nullptr;
  const size_t size = WebPEncodeLosslessRGB(image.pixels.values<uint8_t>().data(), image.width(),
                                            image.height(), 3 * image.width(), &data);
  std::string file(data, data + size);
  WebPFree(data);
  return file;
}

std::string bmp_file(int64_t height, int64_t width, int depth, const std::string& palette,
                     const std::string& rows) {
  return "BM" +
         packed({{0, 8}, {54 + palette.size(), 4}, {40, 4}, {width, 4}, {height, 4}, {1, 2}, {depth, 2}}) +
         std::string(24, '\0') + palette + rows;
}

std::vector<int64_t> decoded(const std::string& file) {
  return to_integers(decode_image(as_bytes(file)).pixels);
}

using Levels = std::vector<int64_t>;

TEST(Image, PngSurvivesWritingUnderAnyName) {
  const TemporaryFolder folder;
  for (const Image& image : {noise_image(5, 7), image_of(1, 2, {3, 200})}) {
    write_png(folder / "a.JPEG", image);
    EXPECT_TRUE(identical(read_image(folder / "a.JPEG").pixels, image.pixels));
  }
}

TEST(Image, PngOfAnyDepthBecomesEightBitsWithoutAlpha) {
  EXPECT_EQ(decoded(png_file(1, 2, 16, 0, "\0\x12\x80\xfe\x80"s)), (Levels{0x12, 0xfe}));
  EXPECT_EQ(decoded(png_file(1, 2, 1, 0, "\0\x40"s)), (Levels{0, 255}));
  EXPECT_EQ(decoded(png_file(1, 1, 8, 6, "\0\1\2\3\4"s)), (Levels{1, 2, 3}));
  const std::string palette = png_chunk("PLTE", "\1\2\3\4\5\6") + png_chunk("tRNS", "\7");
  EXPECT_EQ(decoded(png_file(1, 2, 4, 3, "\0\x10"s, palette)), (Levels{4, 5, 6, 1, 2, 3}));
}

TEST(Image, ExifTurnsItUpright) {
  const std::vector<Levels> upright{{1, 2, 3, 4, 5, 6}, {3, 2, 1, 6, 5, 4}, {6, 5, 4, 3, 2, 1},
                                    {4, 5, 6, 1, 2, 3}, {1, 4, 2, 5, 3, 6}, {4, 1, 5, 2, 6, 3},
                                    {6, 3, 5, 2, 4, 1}, {3, 6, 2, 5, 1, 4}};
  for (size_t tag = 1; tag <= 8; ++tag) {
    const std::string exif =
        "II" + packed({{42, 2}, {8, 4}, {1, 2}, {0x112, 2}, {3, 2}, {1, 4}, {tag, 4}, {0, 4}});
    EXPECT_EQ(decoded(png_file(2, 3, 8, 0, "\0\1\2\3\0\4\5\6"s, png_chunk("eXIf", exif))), upright[tag - 1])
        << tag;
  }
}

TEST(Image, JpegMayBeGreyCmykOrProgressive) {
  EXPECT_EQ(decoded(jpeg_file(image_of(1, 1, {77}), JCS_GRAYSCALE)), (Levels{77}));
  EXPECT_EQ(decoded(jpeg_file(image_of(1, 1, {255, 100, 0, 51}), JCS_CMYK)), (Levels{51, 20, 0}));
  EXPECT_EQ(decoded(jpeg_file(noise_image(20, 30), JCS_RGB, true)),
            decoded(jpeg_file(noise_image(20, 30), JCS_RGB)));
}

TEST(Image, WebpAndBmpAreRead) {
  EXPECT_EQ(decoded(webp_file(noise_image(5, 7))), to_integers(noise_image(5, 7).pixels));
  EXPECT_EQ(decoded(bmp_file(2, 1, 24, "", "\1\2\3\0\4\5\6\0"s)), (Levels{6, 5, 4, 3, 2, 1}));
  EXPECT_EQ(decoded(bmp_file(-2, 1, 24, "", "\1\2\3\0\4\5\6\0"s)), (Levels{3, 2, 1, 6, 5, 4}));
  EXPECT_EQ(decoded(bmp_file(1, 2, 1, "\1\2\3\0\4\5\6\0"s, "\x80\0\0\0"s)), (Levels{6, 5, 4, 3, 2, 1}));
}

TEST(Image, EveryTruncationIsRefused) {
  const Image image = noise_image(9, 9);
  for (const std::string& file :
       {jpeg_file(image, JCS_RGB), jpeg_file(image, JCS_RGB, true), webp_file(image),
        png_file(1, 1, 8, 0, "\0\1"s), bmp_file(1, 1, 24, "", "\1\2\3\0"s)}) {
    // The last two bytes may be an end marker or padding, which holds no pixels.
    for (size_t size = 0; size + 2 < file.size(); size += 3) {
      ASSERT_TRUE(refuses([&] { decoded(file.substr(0, size)); }, {})) << file.substr(1, 3) << " " << size;
    }
  }
}

TEST(Image, RefusalsNameTheFileAndTheCause) {
  const TemporaryFolder folder;
  write_file(folder / "vast.png", png_file(60000, 60000, 8, 0, "\0\1"s));
  EXPECT_TRUE(refuses([&] { read_image(folder / "vast.png"); }, {"vast.png", "60000x60000", "limits"}));
  write_file(folder / "page.jpg", "<html>404</html>");
  EXPECT_TRUE(refuses([&] { read_image(folder / "page.jpg"); }, {"page.jpg", "not a JPEG"}));
}

}  // namespace
}  // namespace octavo::data

#pragma once

#include <string_view>

namespace vision {

// Both give EXIF's orientation, from 1 to 8. Anything missing or malformed is 1: as stored.

int orientation_in_exif(std::string_view tiff);
int orientation_in_jpeg(std::string_view file);

}  // namespace vision

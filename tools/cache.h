// subjit cache: looks after the cache folder.

#ifndef SUBJIT_TOOLS_CACHE_H_
#define SUBJIT_TOOLS_CACHE_H_

#include "tools/request.h"

namespace subjit::tools {

void ShowCache(const Request& request);
void VerifyCache(const Request& request);
void PruneCache(const Request& request);
void ClearCache(const Request& request);

}  // namespace subjit::tools

#endif  // SUBJIT_TOOLS_CACHE_H_

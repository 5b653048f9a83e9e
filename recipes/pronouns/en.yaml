female: [she, her, hers, herself]
male: [he, him, his, himself]

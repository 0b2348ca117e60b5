sed "s|== 0|== 0 and (year % 100 != 0 or year % 400 == 0)|" years.py > edited
mv edited years.py
